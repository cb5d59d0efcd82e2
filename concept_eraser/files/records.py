"""The JSON part of a file: everything about its erasers or its sieve except their tensors."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple, TypeVar

from ..concepts.lists import MAX_CONCEPTS, MAX_NAME_LENGTH, MAX_NAMES, Concept
from ..concepts.naming import Naming
from ..edits.gated.eraser import LONGEST_SPAN, Eraser, NameGate
from ..edits.provenance import Provenance
from ..edits.sieve.sieve import Sieve, Tau
from ..models.families import Architecture

MAX_RANK = 256
_LARGEST_SCALE = 1e9
_OPTIONAL: dict[str, Any] = {"figures": {}, "tried": [], "final": True, "base_key": ""}
_OPTIONAL["also_hit"] = []
_MOST_PHRASES = 100_000
_LONGEST_PHRASE = 4 * MAX_NAME_LENGTH

T = TypeVar("T")


class NameRecord(NamedTuple):
    """What a name gate has besides its tensors."""

    naming: Naming
    spans: tuple[int, ...]
    whitening: int
    """The number of its whitening in the file."""


class Record(NamedTuple):
    """What a file's JSON says of one eraser."""

    eraser: Eraser
    """Without its layers and text gate."""
    gate_rank: int
    """The rows of a subspace gate's basis, or of a text gate's directions."""
    edit_rank: int
    paired: bool
    text_required: bool
    name: NameRecord | None = None


def encode_records(erasers: Sequence[Eraser], whitenings: Mapping[bytes, int]) -> bytes:
    """`whitenings` has each one's number, by its identity."""

    def name_gate(gate: NameGate) -> dict[str, Any]:
        number, naming = whitenings[gate.whitening.identity()], gate.naming._asdict()
        return {"gate": "name", "naming": naming, "spans": gate.spans, "whitening": number}

    def record(eraser: Eraser) -> dict[str, Any]:
        edit, text = next(iter(eraser.layers.values())), eraser.text_gate
        return {
            "names": eraser.concept.names,
            "kind": eraser.kind,
            "method": eraser.method,
            "gate": "linear" if text else "subspace",
            "gate_rank": len(text.directions if text else edit.basis),
            **({"text_required": text.required} if text else {}),
            **(name_gate(text) if isinstance(text, NameGate) else {}),
            "edit_rank": len(edit.down),
            "start": None if math.isinf(eraser.start) else eraser.start,
            "edit_negative": eraser.edit_negative,
            "provenance": asdict(eraser.provenance),
        }

    document = {"model": asdict(erasers[0].architecture), "erasers": list(map(record, erasers))}
    return json.dumps(document, allow_nan=False, separators=(",", ":")).encode()


def decode_records(data: bytes) -> list[Record]:
    """Raises ValueError, saying what is wrong, unless every field is as it should be."""
    document, architecture = _document(data)
    entries = _field(document, "erasers", list)
    if not 0 < len(entries) <= MAX_CONCEPTS:
        raise ValueError(f"it holds {len(entries):,} concepts, not 1 to {MAX_CONCEPTS:,}")
    return [_record(entry, architecture) for entry in entries]


def decode_sieve(data: bytes, read_layer: Callable[[str], Tau]) -> Sieve:
    """Raises ValueError, as `decode_records` does."""
    entry, architecture = _document(data)
    scale, columns = _number(entry, "scale"), _number(entry, "columns")
    if not (scale and scale <= _LARGEST_SCALE and columns and columns <= 100):
        raise ValueError("its lambda or its share of columns is out of range")
    if not (names := _items(entry, "layers", str)):
        raise ValueError("it edits no layer")
    layers = {name: read_layer(name) for name in names}
    return Sieve(*_identity(entry), architecture, layers, scale, columns, _provenance(entry))


def _document(data: bytes) -> tuple[Any, Architecture]:
    try:
        document = json.loads(data)
    except (ValueError, RecursionError):
        raise ValueError("its records are not JSON") from None
    model = _field(document, "model", dict)
    layers = _field(model, "layers", dict)
    architecture = Architecture(
        _field(model, "family", str),
        _count(model, "context_width", 2**20),
        {name: _count(layers, name, 2**20) for name in layers},
    )
    if not layers or not re.fullmatch(r"[a-z0-9-]{1,40}", architecture.family):
        raise ValueError("it names no layers or no model family")
    return document, architecture


def _record(entry: Any, architecture: Architecture) -> Record:
    identity = _identity(entry)
    if (gate := _field(entry, "gate", str)) not in ("subspace", "linear", "name"):
        raise ValueError("it has an unknown kind of gate")
    start = _number(entry, "start")
    eraser = Eraser(
        *identity,
        architecture,
        layers={},
        start=math.inf if start is None else start,
        edit_negative=_field(entry, "edit_negative", bool),
        provenance=_provenance(entry),
    )
    if eraser.start == 0:
        raise ValueError("an eraser's window never starts")
    name, paired = _name_record(entry) if gate == "name" else None, gate != "subspace"
    gate_rank = len(name.spans) if name else _count(entry, "gate_rank", MAX_RANK)
    required = paired and _field(entry, "text_required", bool)
    return Record(eraser, gate_rank, _count(entry, "edit_rank", MAX_RANK), paired, required, name)


def _name_record(entry: Any) -> NameRecord:
    own, spans = _field(entry, "naming", dict), _items(entry, "spans", int)
    parts = ("names", "surnames", "spared", "given")
    names, surnames, spared, given = (_items(own, part, str) for part in parts)
    phrases = [*names, *surnames, *spared, *given]
    if len(phrases) > _MOST_PHRASES or not all(
        0 < len(phrase.strip()) <= len(phrase) <= _LONGEST_PHRASE for phrase in phrases
    ):
        raise _invalid("naming")
    if len(spans) > MAX_RANK or not all(0 < span <= LONGEST_SPAN for span in spans):
        raise _invalid("spans")
    if not names and not spans:
        raise ValueError("a gate has nothing to open on")
    naming = Naming(names, surnames, spared, _field(own, "thing", bool), given)
    return NameRecord(naming, spans, _field(entry, "whitening", int))


def _identity(entry: Any) -> tuple[Concept, str, str]:
    """The concept, its kind, and the method."""
    names = _items(entry, "names", str)
    if not 0 < len(names) <= MAX_NAMES or not all(
        0 < len(name) <= MAX_NAME_LENGTH and not re.search("[\0-\x1f\ud800-\udfff]", name)
        for name in names
    ):
        raise ValueError("a concept's names are missing, too long or not text")
    return Concept(names), _field(entry, "kind", str), _field(entry, "method", str)


def _provenance(entry: Any) -> Provenance:
    made = _OPTIONAL | _field(entry, "provenance", dict)
    figures = _field(made, "figures", dict)
    if not all(type(value) in (int, float) and abs(value) < 1e30 for value in figures.values()):
        raise _invalid("figures")
    return Provenance(
        key=_field(made, "key", str),
        checkpoint=_field(made, "checkpoint", str),
        created=_field(made, "created", str),
        settings=_field(made, "settings", dict),
        size=_items(made, "size", int),
        anchors=_items(made, "anchors", str),
        mappings=_items(made, "mappings", str),
        rows=_field(made, "rows", int),
        coverage=_number(made, "coverage"),
        verdict=_field(made, "verdict", str),
        figures=figures,
        tried=_items(made, "tried", str),
        final=_field(made, "final", bool),
        base_key=_field(made, "base_key", str),
        also_hit=_items(made, "also_hit", str),
    )


def _invalid(name: str) -> ValueError:
    return ValueError(f"the field '{name[:80]}' of its records is missing or invalid")


def _field(parent: Any, name: str, kind: type[T]) -> T:
    value = parent.get(name) if isinstance(parent, dict) else None
    if type(value) is not kind:
        raise _invalid(name)
    return value


def _items(parent: Any, name: str, kind: type[T]) -> tuple[T, ...]:
    return tuple(_field({name: item}, name, kind) for item in _field(parent, name, list))


def _count(parent: Any, name: str, limit: int) -> int:
    if not 0 < (value := _field(parent, name, int)) <= limit:
        raise _invalid(name)
    return value


def _number(parent: dict[str, Any], name: str) -> float | None:
    if (value := parent.get(name, "")) is None:
        return None
    if type(value) not in (int, float) or not 0 <= value < 1e30:
        raise _invalid(name)
    return float(value)
