"""Erasers as a file's named tensors, stacked over concepts, and back with every check."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import torch
from torch import Tensor

from ..edits.gated.eraser import Eraser, LinearGate, NameGate, PairedEdit, SubspaceEdit
from ..edits.gated.name.whitening import Whitening, every_nth
from .records import Record, decode_records, encode_records

RECORDS = "records"
_FACTORS = ("down", "up")
_FORM_PARTS = ("directions", "thresholds", "strict_thresholds")
LARGEST_VALUE = 1e12
"""Far above any fit's, and low enough that applying an eraser cannot overflow fp32."""


def disassemble(erasers: Sequence[Eraser]) -> dict[str, Tensor]:
    named: dict[bytes, list[NameGate]] = defaultdict(list)
    for gate in (e.text_gate for e in erasers if isinstance(e.text_gate, NameGate)):
        named[gate.whitening.identity()].append(gate)
    records = bytearray(encode_records(erasers, {key: n for n, key in enumerate(named)}))
    tensors = {RECORDS: torch.frombuffer(records, dtype=torch.uint8)}

    def add(prefix: str, edits: Sequence[Any], halved: Sequence[str] = ()) -> None:
        for name in edits[0]._fields if edits else ():
            parts = [getattr(edit, name) for edit in edits]
            joined = torch.cat(parts) if parts[0].ndim == 2 else torch.stack(parts)
            dtype = torch.float16 if name in halved else torch.float32
            tensors[f"{prefix}.{name}"] = joined.to("cpu", dtype).contiguous()

    for layer in erasers[0].architecture.layers:
        add(layer, [e.layers[layer] for e in erasers if not e.text_gate])
        add(f"{layer}.paired", [e.layers[layer] for e in erasers if e.text_gate], _FACTORS)
    if gates := [e.text_gate for e in erasers if isinstance(e.text_gate, LinearGate)]:
        tensors["text.directions"] = torch.cat([gate.directions for gate in gates])
        tensors["text.thresholds"] = torch.cat([gate.thresholds for gate in gates])
        tensors["text.origin"] = torch.stack([gate.origin for gate in gates])
    for number, group in enumerate(named.values()):
        parts = {name: torch.cat([getattr(g, name) for g in group]) for name in _FORM_PARTS}
        for name, tensor in (parts | group[0].whitening._asdict()).items():
            tensors[f"name.{number}.{name}"] = tensor
    return tensors


def assemble(tensors: dict[str, Tensor]) -> tuple[Eraser, ...]:
    """Raises ValueError, saying what is wrong, unless every tensor is as it should be."""
    if RECORDS not in tensors or tensors[RECORDS].dtype != torch.uint8:
        raise ValueError("it has no records")
    records = decode_records(tensors[RECORDS].numpy().tobytes())
    reader, model = _Reader(tensors), records[0].eraser.architecture
    gloce, paired = ([r for r in records if r.paired == kind] for kind in (False, True))
    edits = {name: reader.gloce(name, width, gloce) for name, width in model.layers.items()}
    layers, gates = reader.paired(model.layers, paired), reader.gates(model.context_width, paired)
    erasers = tuple(
        replace(record.eraser, layers=next(layers), text_gate=next(gates))
        if record.paired
        else replace(record.eraser, layers={name: next(each) for name, each in edits.items()})
        for record in records
    )
    if reader.unread:
        raise ValueError("it has tensors that belong to none of its layers")
    return erasers


class _PairedLayers(Mapping[str, PairedEdit]):
    """One concept's share of a bundle, cut out when asked for: most are never evoked."""

    def __init__(self, stacked: Mapping[str, PairedEdit], index: int, rows: slice) -> None:
        self._stacked = stacked
        self._places = [rows if name in _FACTORS else index for name in PairedEdit._fields]

    def __getitem__(self, layer: str) -> PairedEdit:
        parts = zip(self._stacked[layer], self._places, strict=True)
        return PairedEdit(*(tensor[place] for tensor, place in parts))

    def __iter__(self) -> Iterator[str]:
        return iter(self._stacked)

    def __len__(self) -> int:
        return len(self._stacked)


class _Reader:
    """Reads a kind's tensors when its first eraser asks, so a file needs only the kinds it has."""

    def __init__(self, tensors: dict[str, Tensor]) -> None:
        self.unread = {name: tensor for name, tensor in tensors.items() if name != RECORDS}

    def take(self, key: str, *shape: int, bits: int = 32) -> Tensor:
        tensor = self.unread.pop(key, None)
        if tensor is None:
            raise ValueError(f"{key} is missing")
        if tensor.dtype != getattr(torch, f"float{bits}") or tensor.shape != shape:
            raise ValueError(f"{key} is not a float{bits} tensor of shape {list(shape)}")
        if not _within_range(tensor):
            raise ValueError(f"{key} has NaN, infinite or absurdly large values")
        return tensor

    def rows(self, key: str, counts: list[int], *shape: int) -> Sequence[Tensor]:
        return self.take(key, sum(counts), *shape).split(counts)

    def gloce(self, layer: str, width: int, records: Sequence[Record]) -> Iterator[SubspaceEdit]:
        count, ranks = len(records), [record.edit_rank for record in records]
        if not (slope := self.take(f"{layer}.slope", count)).min() > 0:
            raise ValueError(f"{layer}.slope is not positive")
        yield from map(
            SubspaceEdit,
            self.rows(f"{layer}.basis", [record.gate_rank for record in records], width),
            self.take(f"{layer}.origin", count, width),
            self.take(f"{layer}.threshold", count),
            slope,
            self.rows(f"{layer}.down", ranks, width),
            self.rows(f"{layer}.up", ranks, width),
            self.take(f"{layer}.bias", count, width),
        )

    def paired(
        self, widths: Mapping[str, int], records: Sequence[Record]
    ) -> Iterator[_PairedLayers]:
        count, starts = len(records), [0, *accumulate(record.edit_rank for record in records)]
        stacked = {
            layer: PairedEdit(
                self.take(f"{layer}.paired.direction", count, width),
                self.take(f"{layer}.paired.threshold", count),
                self.take(f"{layer}.paired.strict_threshold", count),
                self.take(f"{layer}.paired.down", starts[-1], width, bits=16),
                self.take(f"{layer}.paired.up", starts[-1], width, bits=16),
                self.take(f"{layer}.paired.bias", count, width),
            )
            for layer, width in widths.items()
        }
        for index, rows in enumerate(pairwise(starts)):
            yield _PairedLayers(stacked, index, slice(*rows))

    def gates(self, width: int, records: Sequence[Record]) -> Iterator[NameGate | LinearGate]:
        """In the order of the records, each from the tensors of its own whitening or of none."""
        numbers = [record.name.whitening if record.name else None for record in records]
        groups: dict[int | None, list[Record]] = defaultdict(list)
        for number, record in zip(numbers, records, strict=True):
            groups[number].append(record)
        gates: dict[int | None, Iterator[NameGate | LinearGate]] = {
            n: self.text_gates(width, own) if n is None else self.name_gates(n, width, own)
            for n, own in groups.items()
        }
        return (next(gates[number]) for number in numbers)

    def name_gates(self, number: int, width: int, records: Sequence[Record]) -> Iterator[NameGate]:
        key, forms = f"name.{number}.", [record.gate_rank for record in records]
        read, axes = (self.unread.get(key + n, torch.empty(0)).numel() for n in ("scale", "shrink"))
        if not (read and axes) or len(every_nth(torch.empty(width), read)) != read:
            raise ValueError(f"{key}scale or {key}shrink is missing, or does not suit its text")
        whitening = Whitening(
            self.take(key + "scale", read),
            self.take(key + "axes", axes, read, bits=16),
            self.take(key + "shrink", axes),
        )
        for record, directions, usual, strict in zip(
            records,
            self.take(key + "directions", sum(forms), read, bits=16).split(forms),
            self.rows(key + "thresholds", forms),
            self.rows(key + "strict_thresholds", forms),
            strict=True,
        ):
            if own := record.name:
                yield NameGate(
                    directions,
                    usual,
                    strict,
                    own.spans,
                    whitening,
                    own.naming,
                    record.text_required,
                )

    def text_gates(self, width: int, records: Sequence[Record]) -> Iterator[LinearGate]:
        forms = [record.gate_rank for record in records]
        yield from map(
            LinearGate,
            self.rows("text.directions", forms, width),
            self.rows("text.thresholds", forms),
            self.take("text.origin", len(records), width),
            [record.text_required for record in records],
        )


def _within_range(tensor: Tensor) -> bool:
    if not tensor.numel():
        return True
    if tensor.dtype == torch.float16:  # Infinities and NaNs have every exponent bit set.
        bits = tensor.numpy()
        return bool(bits.view("int16").max() < 0x7C00 and bits.view("uint16").max() < 0xFC00)
    return bool(tensor.max() <= LARGEST_VALUE and tensor.min() >= -LARGEST_VALUE)
