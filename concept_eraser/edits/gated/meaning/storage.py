"""Meaning gates in a file. Each part of a probe is one flat tensor, gate after gate."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from ....concepts.settings import MAX_PROMPT_LENGTH
from ....models.families import Architecture
from ...stored import Fields, StoredTensors, invalid
from ..eraser import Eraser
from ..gate_type import Written
from ..name import storage as names
from ..name.gate import NameGate
from .gate import PROBES, MeaningGate
from .response import watched_layers

_PREFIX = "meaning"
_HALVED = ("keys", "values")
_MOST_PHRASES = 100_000

Shapes = tuple[tuple[int, ...], ...]


def write(erasers: Sequence[Eraser]) -> Written:
    gates: list[MeaningGate] = [eraser.text_gate for eraser in erasers]
    records, tensors = names.write_gates([gate.name for gate in gates], _PREFIX)
    for record, gate in zip(records, gates, strict=True):
        record |= {"probes": list(gate.probes), "wordings": gate.wordings, "excused": gate.excused}
        record |= {"heads": len(gate.heads.keys)} if gate.heads else {}
    for kind, probe in PROBES.items():
        if own := [gate.probes[kind] for gate in gates if kind in gate.probes]:
            for part, each in zip(probe._fields, zip(*own, strict=True), strict=True):
                tensors[f"{_PREFIX}.{kind}.{part}"] = torch.cat([t.flatten() for t in each])
    return records, tensors


def read(
    records: Sequence[Fields], model: Architecture, tensors: StoredTensors
) -> list[MeaningGate]:
    named = names.read(records, model, tensors, _PREFIX)
    features = sum(watched_layers(model.layers).values())
    shapes = [_shapes(*each, model, features) for each in zip(records, named, strict=True)]
    probes = {k: _probes(k, [own[k] for own in shapes if k in own], tensors) for k in PROBES}
    return [
        MeaningGate(
            name,
            wordings=_phrases(record, "wordings"),
            excused=_phrases(record, "excused"),
            **{kind: next(probes[kind]) for kind in own},
        )
        for record, name, own in zip(records, named, shapes, strict=True)
    ]


def _shapes(
    record: Fields, name: NameGate, model: Architecture, features: int
) -> dict[str, Shapes]:
    """Of the parts of each probe that a record lists."""
    listed = record.items("probes", str)
    heads = record.count("heads") if "heads" in listed else 0
    read, matrix = (len(name.whitening.scale),), (heads, model.context_width)
    known: dict[str, Shapes] = {
        "heads": (matrix, matrix, (), (), (), ()),
        "summary": (read, read, ()),
    }
    if model.transformer:
        known = {"response": ((features,), (features,), (features,), ())}
    if not known.keys() >= set(listed):
        raise invalid("probes")
    return {kind: known[kind] for kind in listed}


def _probes(kind: str, shapes: Sequence[Shapes], tensors: StoredTensors) -> Iterator[Any]:
    probe, parts = PROBES[kind], []
    for part, each in zip(probe._fields, zip(*shapes, strict=True), strict=False):
        sizes, bits = list(map(math.prod, each)), 16 if part in _HALVED else 32
        flat = tensors.take(f"{_PREFIX}.{kind}.{part}", sum(sizes), bits=bits)
        parts.append(map(torch.Tensor.view, flat.split(sizes), each))
    return (probe(*own) for own in zip(*parts, strict=True))


def _phrases(record: Fields, field: str) -> tuple[str, ...]:
    phrases = record.items(field, str)
    if len(phrases) > _MOST_PHRASES or not all(
        phrase.strip() and len(phrase) <= 4 * MAX_PROMPT_LENGTH for phrase in phrases
    ):
        raise invalid(field)
    return phrases
