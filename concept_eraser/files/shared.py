"""Keeps on disk what the concepts of a list share, so that it is computed once for each model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from ..models.fingerprint import digest
from . import atomic
from .format import checksum

FOLDER = ".cache"
MAX_BYTES = 2 * 2**30
_SUFFIX = ".shared"

Tensors = dict[str, Tensor]
Shared = Callable[[Any, Sequence[str], Callable[[], Tensors]], Tensors]
"""Gives an entry by what it is and the prompts that it is made from, computing it if need be."""


def unshared(what: Any, prompts: Sequence[str], compute: Callable[[], Tensors]) -> Tensors:
    return compute()


class SharedCache:
    """Tensors that many fits on one model need, on disk. The least recently used go first."""

    def __init__(self, folder: Path, model: Any) -> None:
        """`model` is whatever identifies the model."""
        self._folder, self._model = folder, digest(model)

    def get(self, what: Any, compute: Callable[[], Tensors]) -> Tensors:
        """`what` must hold everything, apart from the model, that the result depends on."""
        path = self._folder / (digest([self._model, what]) + _SUFFIX)
        with suppress(OSError, SafetensorError):
            stamp, _, data = path.read_bytes().partition(b"\n")
            if stamp == checksum([data]).encode():
                with suppress(OSError):
                    path.touch()
                return load(data)
        tensors = compute()
        if all(tensor.isfinite().all() for tensor in tensors.values()):
            with suppress(OSError):
                _store(path, tensors)
        return tensors


def _store(path: Path, tensors: Tensors) -> None:
    data = save(
        {name: t.clone(memory_format=torch.contiguous_format) for name, t in tensors.items()}
    )
    data = checksum([data]).encode() + b"\n" + data
    if len(data) > MAX_BYTES:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    stats = {entry: entry.stat() for entry in path.parent.glob("*" + _SUFFIX)}
    used = len(data)
    for entry in sorted(stats, key=lambda entry: -stats[entry].st_mtime_ns):
        used += stats[entry].st_size
        if used > MAX_BYTES:
            entry.unlink(missing_ok=True)
    atomic.sweep(path.parent)
    atomic.create(path.parent, [path.name], data)
