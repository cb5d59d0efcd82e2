"""A sieve to safetensors and back. docs/file-format.md describes the layout."""

from __future__ import annotations

from pathlib import Path

import torch
from torch import Tensor

from ..edits.sieve.sieve import Sieve, Tau
from ..edits.stored import LARGEST_VALUE, MAX_RANK
from ..errors import EraserError
from .format import opened, sealed, summary
from .header import SIEVE
from .records import RECORDS, decode_sieve, encode_sieve_record

_FORMAT = 3


def encode_sieve(sieve: Sieve) -> bytes:
    tensors = encode_sieve_record(sieve)
    for layer, tau in sieve.layers.items():
        parts = {name: t for name, t in tau._asdict().items() if name != "rows" or t.any()}
        tensors |= {f"{layer}.{name}": t.contiguous() for name, t in parts.items()}
    try:
        _assemble(tensors)
    except ValueError as fault:
        raise EraserError(f"'{sieve.concept.name}' cannot be saved: {fault}.") from None
    return sealed(tensors, summary([sieve], SIEVE, _FORMAT))


def load_sieve(path: Path) -> Sieve:
    """After every check that the file alone allows."""
    return opened(path, SIEVE, _assemble)


def _assemble(tensors: dict[str, Tensor]) -> Sieve:
    unread = dict(tensors)
    sieve = decode_sieve(unread.pop(RECORDS, None), lambda layer: _tau(unread, layer))
    if unread:
        raise ValueError("it has tensors that belong to none of its layers")
    return sieve


def _tau(unread: dict[str, Tensor], layer: str) -> Tau:
    def take(name: str, dtype: torch.dtype, *shape: int | None) -> Tensor:
        tensor = unread.pop(f"{layer}.{name}", None)
        if (
            tensor is None
            or tensor.dtype != dtype
            or tensor.ndim != len(shape)
            or not tensor.numel()
            or any(
                size not in (None, actual) for size, actual in zip(shape, tensor.shape, strict=True)
            )
        ):
            raise ValueError(f"{layer[:120]}.{name} is missing, or of the wrong shape or type")
        if not tensor.float().abs().max() <= LARGEST_VALUE:
            raise ValueError(f"{layer[:120]}.{name} holds NaN, infinite or absurd values")
        return tensor

    if len(gains := take("gains", torch.float32, None)) > MAX_RANK:
        raise ValueError(f"{layer[:120]} has a rank over {MAX_RANK}")
    left = take("left", torch.float16, None, len(gains))
    scaled = f"{layer}.rows" in unread
    rows = take("rows", torch.float32, len(left)) if scaled else torch.zeros(len(left))
    return Tau(rows, left, gains, take("right", torch.float16, len(gains), None))
