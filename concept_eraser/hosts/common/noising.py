"""Adds noise to some of a prompt's tokens inside a text encoder."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any

import torch
from torch import Tensor

Slot = tuple[int, int]
"""A chunk of a prompt's tokens, and a place in it."""


@contextmanager
def noised(layer: Any, slots: Sequence[Slot], amount: float, seed: int) -> Iterator[None]:
    """Noise at this layer's input, in an encoder that gets one prompt, one chunk at a time."""
    generator, chunks = torch.Generator().manual_seed(seed), count()
    is_t5 = type(layer).__name__ == "T5Block"

    def perturb(_: Any, inputs: tuple[Any, ...]) -> Any:
        x: Tensor = inputs[0].clone()
        tokens, chunk = x[0] if len(x) == 1 else x[:, 0], next(chunks)  # OpenCLIP's come first.
        places = [place for own, place in slots if own == chunk and place < len(tokens)]
        noise = amount * torch.randn(len(places), x.shape[-1], generator=generator).to(x)
        # T5's activations grow with depth, so its noise is measured against them.
        tokens[places] += noise * tokens[places].std() if is_t5 and places else noise
        return x, *inputs[1:]

    hook = layer.register_forward_pre_hook(perturb)
    try:
        yield
    finally:
        hook.remove()
