"""Reads a file's tensors and checksum in one pass.

The safetensors package maps a file, and a mapped file that someone copies over kills the process.
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .header import Header

CHECKSUM = "modelspec.hash_sha256"
_TYPES = {"F32": torch.float32, "F16": torch.float16, "U8": torch.uint8}
_BLOCK = 2**20


def read_tensors(
    path: Path, header: Header, wanted: Callable[[str], bool], verified: bool = True
) -> dict[str, Tensor]:
    """Raises ValueError for what is wrong. Unless `verified`, the others' bytes are not read."""
    state, tensors, position = hashlib.sha256(), {}, 0
    with path.open("rb") as file:
        file.seek(header.data_start)
        for start, end, name in sorted(map(_place, header.tensors.items())):
            if start != position or end < start:
                raise ValueError("it is not valid safetensors (its tensors overlap or leave gaps)")
            position = end
            if wanted(name):
                tensors[name] = _empty(name, header.tensors[name], end - start)
                data = tensors[name].numpy().reshape(-1).view("uint8").data
                if file.readinto(data) != len(data):
                    raise ValueError("it is truncated, or changed while it was read")
                state.update(data)
            elif verified:
                for offset in range(start, end, _BLOCK):
                    state.update(file.read(min(_BLOCK, end - offset)))
            else:
                file.seek(end - start, 1)
        if verified and (file.read(1) or f"0x{state.hexdigest()}" != header.metadata.get(CHECKSUM)):
            raise ValueError("its tensors do not match their checksum")
    return tensors


def _place(item: tuple[str, Any]) -> tuple[int, int, str]:
    name, entry = item
    if not _are_counts(offsets := entry["data_offsets"]) or len(offsets) != 2:
        raise ValueError(f"it is not valid safetensors ({name[:150]} has no place)")
    return offsets[0], offsets[1], name


def _empty(name: str, entry: Any, size: int) -> Tensor:
    dtype, shape = _TYPES.get(str(entry.get("dtype"))), entry.get("shape")
    if dtype is None:
        raise ValueError(f"{name[:150]} is not a float32 or float16 tensor")
    if not _are_counts(shape) or len(shape) > 8 or math.prod(shape) * dtype.itemsize != size:
        raise ValueError(f"it is not valid safetensors ({name[:150]} does not fill its place)")
    return torch.empty(shape, dtype=dtype, device="cpu")


def _are_counts(values: Any) -> bool:
    return isinstance(values, list) and all(type(n) is int and 0 <= n < 2**40 for n in values)
