"""Recognises weights from a small sample of each, in well under a second."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

_SAMPLE = 256


def weights_digest(weights: Mapping[str, Tensor]) -> str:
    """The same for a half-precision checkpoint whether it was loaded in fp32, fp16 or bf16."""
    return digest({name: _sample(w).half().bfloat16() for name, w in weights.items()})


def digest(value: Any) -> str:
    """A hash of nested containers, numbers, text and tensors that a restart does not change."""
    state = hashlib.sha256()
    _feed(state, value)
    return state.hexdigest()[:32]


def _feed(state: Any, value: Any) -> None:
    state.update(b"(")
    if isinstance(value, Tensor):
        state.update(_sample(value).numpy().tobytes())
    elif isinstance(value, Mapping):
        for key in sorted(value, key=str):
            _feed(state, (key, value[key]))
    elif isinstance(value, (list, tuple)):
        for item in value:
            _feed(state, item)
    elif value is None or isinstance(value, (str, int, float)):
        state.update(ascii(value).encode())
    else:  # A function, or an object such as a host's LoRA adapter, whose repr holds an address.
        state.update(getattr(value, "__qualname__", type(value).__qualname__).encode())
        _feed(state, getattr(value, "weights", None))
    state.update(b")")


def _sample(tensor: Tensor) -> Tensor:
    flat = tensor.detach().reshape(-1)
    # An odd stride does not land on the same column of every row.
    return flat[:: (flat.numel() // _SAMPLE) | 1].to("cpu", torch.float32)
