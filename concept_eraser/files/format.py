"""Erasers to safetensors and back. docs/file-format.md describes the layout."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from ..concepts.lists import MAX_CONCEPTS
from ..errors import EraserError
from ..gated.eraser import Eraser, LayerEdit
from ..hosts.families import FAMILIES
from .header import PREFIX, VERSION, Header, damaged, read_header, unreadable
from .records import Record, decode_records, encode_records

_RECORDS = "records"
_CHECKSUM = "modelspec.hash_sha256"
_BLANK_CHECKSUM = "0x" + "0" * 64
_NAMES_IN_HEADER = 50
_SETTINGS_IN_HEADER = 16_000
_LARGEST_VALUE = 1e12
"""Far above any fit's, and low enough that applying an eraser cannot overflow fp32."""


def encode(erasers: Sequence[Eraser]) -> bytes:
    """A file's bytes. Several erasers, for one architecture, make a bundle."""
    if not 0 < len(erasers) <= MAX_CONCEPTS:
        raise EraserError(f"A file holds 1 to {MAX_CONCEPTS:,} erasers, not {len(erasers):,}.")
    architecture = erasers[0].architecture
    for eraser in erasers:
        eraser.require(architecture, f"'{eraser.concept.name}'")
    records = encode_records(erasers)
    tensors = {_RECORDS: torch.frombuffer(bytearray(records), dtype=torch.uint8)}
    for layer in architecture.layers:
        parts = zip(*(eraser.layers[layer] for eraser in erasers), strict=True)
        for name, part in zip(LayerEdit._fields, parts, strict=True):
            joined = torch.cat(part) if part[0].ndim == 2 else torch.stack(part)
            tensors[f"{layer}.{name}"] = joined.to("cpu", torch.float32).contiguous()
    try:
        _assemble(tensors)
    except ValueError as fault:
        raise EraserError(f"'{erasers[0].concept.name}' cannot be saved: {fault}.") from None

    data = save(tensors, _metadata(erasers))
    start = 8 + int.from_bytes(data[:8], "little")
    body = memoryview(data)[start:]
    blank, checksum = (
        f'"{_CHECKSUM}":"{v}"'.encode() for v in (_BLANK_CHECKSUM, _checksum([body]))
    )
    return data[:start].replace(blank, checksum) + body


def load(path: Path) -> tuple[Eraser, ...]:
    """A file's erasers, after every check that the file alone allows."""
    header = read_header(path)
    try:
        with safe_open(str(path), framework="pt") as file:
            # Cloned, so that nothing keeps the file mapped, which would lock it on Windows.
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        erasers = _assemble(tensors)
        _verify(path, header)
    except OSError as error:
        raise unreadable(path, error) from error
    except (SafetensorError, RuntimeError) as error:
        raise damaged(path, f"it is not valid safetensors ({error})") from None
    except ValueError as fault:
        raise damaged(path, str(fault)) from None
    return erasers


def _checksum(blocks: Iterable[bytes | memoryview]) -> str:
    state = hashlib.sha256()
    for block in blocks:
        state.update(block)
    return "0x" + state.hexdigest()


def _verify(path: Path, header: Header) -> None:
    with path.open("rb") as file:
        file.seek(header.data_start)
        if _checksum(iter(lambda: file.read(2**20), b"")) != header.metadata.get(_CHECKSUM):
            raise ValueError("its tensors do not match their checksum")


def _assemble(tensors: dict[str, Tensor]) -> tuple[Eraser, ...]:
    if _RECORDS not in tensors or tensors[_RECORDS].dtype != torch.uint8:
        raise ValueError("it has no records")
    records = decode_records(tensors[_RECORDS].numpy().tobytes())
    widths = records[0].eraser.architecture.layers
    edits = {layer: _layer_edits(tensors, layer, width, records) for layer, width in widths.items()}
    if len(tensors) != 1 + len(widths) * len(LayerEdit._fields):
        raise ValueError("it has tensors that belong to none of its layers")
    return tuple(
        replace(record.eraser, layers={layer: edits[layer][index] for layer in widths})
        for index, record in enumerate(records)
    )


def _layer_edits(
    tensors: dict[str, Tensor], layer: str, width: int, records: Sequence[Record]
) -> list[LayerEdit]:
    def part(name: str, *shape: int) -> Tensor:
        key = f"{layer}.{name}"
        tensor = tensors.get(key)
        if tensor is None:
            raise ValueError(f"{key} is missing")
        if tensor.dtype != torch.float32 or tensor.shape != shape:
            raise ValueError(f"{key} is not a float32 tensor of shape {list(shape)}")
        if not tensor.abs().max() <= _LARGEST_VALUE:
            raise ValueError(f"{key} has NaN, infinite or absurdly large values")
        return tensor

    def rows(name: str, ranks: list[int]) -> Sequence[Tensor]:
        return part(name, sum(ranks), width).split(ranks)

    count, edit_ranks = len(records), [record.edit_rank for record in records]
    if not (slope := part("slope", count)).min() > 0:
        raise ValueError(f"{layer}.slope is not positive")
    columns = (
        rows("basis", [record.gate_rank for record in records]),
        part("origin", count, width),
        part("threshold", count),
        slope,
        rows("down", edit_ranks),
        rows("up", edit_ranks),
        part("bias", count, width),
    )
    return [LayerEdit(*parts) for parts in zip(*columns, strict=True)]


def _metadata(erasers: Sequence[Eraser]) -> dict[str, str]:
    """A summary of the records, for whatever reads headers only."""

    def shared(values: Iterable[str]) -> str:
        return distinct.pop() if len(distinct := set(values)) == 1 else "mixed"

    first, names = erasers[0], [eraser.concept.name for eraser in erasers[:_NAMES_IN_HEADER]]
    architecture = first.architecture
    family = FAMILIES.get(architecture.family)
    base = family.modelspec if family else architecture.family
    title = names[0] + (f" and {len(erasers) - 1:,} more" if len(erasers) > 1 else "")
    settings = shared(json.dumps(eraser.provenance.settings) for eraser in erasers)
    own = {
        "format": str(VERSION),
        "type": "eraser",
        "count": str(len(erasers)),
        "concepts": json.dumps(names, ensure_ascii=False),
        "kind": shared(eraser.kind for eraser in erasers),
        "method": shared(eraser.method for eraser in erasers),
        "settings": settings if len(settings) <= _SETTINGS_IN_HEADER else "see records",
        "family": architecture.family,
        "context_width": str(architecture.context_width),
        "checkpoint": shared(eraser.provenance.checkpoint for eraser in erasers),
        "verdict": shared(eraser.provenance.verdict for eraser in erasers),
        "key": first.provenance.key if len(erasers) == 1 else "",
    }
    return {PREFIX + name: value for name, value in own.items()} | {
        "modelspec.sai_model_spec": "1.0.0",
        "modelspec.architecture": f"{base}/concept-eraser",
        "modelspec.implementation": "concept-eraser",
        "modelspec.title": f"Eraser: {title}",
        "modelspec.description": f"A gated eraser of {title}, for Concept Eraser.",
        "modelspec.author": "unknown",
        "modelspec.date": max(eraser.provenance.created for eraser in erasers),
        _CHECKSUM: _BLANK_CHECKSUM,
    }
