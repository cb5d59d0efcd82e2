"""Erasers as a file's named tensors, stacked over concepts, and back with every check."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from torch import Tensor

from ..edits.gated.eraser import Eraser
from ..edits.gated.gate_type import GateType, LayerStorage
from ..edits.gated.registry import gate_type_of
from ..edits.stored import StoredTensors
from .looks import look_tensors, read_looks
from .records import RECORDS, decode_records, encode_records

K = TypeVar("K")


def disassemble(erasers: Sequence[Eraser]) -> dict[str, Tensor]:
    types = list(map(gate_type_of, erasers))
    tensors, gate_fields = dict[str, Tensor](), dict[int, dict[str, Any]]()
    for storage, places in _places(each.layers for each in types).items():
        tensors |= storage.write([erasers[place] for place in places])
    for gate_type, places in _places(types).items():
        fields, own = gate_type.write([erasers[place] for place in places])
        gate_fields.update(zip(places, fields, strict=True))
        tensors |= own
    looks = look_tensors([eraser.look for eraser in erasers])
    return tensors | looks | encode_records(erasers, gate_fields)


def assemble(tensors: Mapping[str, Tensor]) -> tuple[Eraser, ...]:
    """Raises ValueError, saying what is wrong, unless every tensor is as it should be."""
    stored = StoredTensors(tensors)
    records = decode_records(stored.unread.pop(RECORDS, None))
    model = records[0].eraser.architecture

    def read(owners: Iterable[GateType | LayerStorage]) -> dict[int, Any]:
        found: dict[int, Any] = {}
        for owner, places in _places(owners).items():
            parts = owner.read([records[place].fields for place in places], model, stored)
            found.update(zip(places, parts, strict=True))
        return found

    layers, gates = read(r.gate_type.layers for r in records), read(r.gate_type for r in records)
    looks = read_looks([record.fields for record in records], stored)
    stored.require_all_read()
    return tuple(
        replace(record.eraser, layers=layers[i], text_gate=gates[i], look=looks[i])
        for i, record in enumerate(records)
    )


def _places(keys: Iterable[K]) -> dict[K, list[int]]:
    places = defaultdict(list)
    for place, key in enumerate(keys):
        places[key].append(place)
    return places
