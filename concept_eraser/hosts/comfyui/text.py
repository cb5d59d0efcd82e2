"""Finds a phrase among ComfyUI's CLIP tokens, and adds noise to it inside the text encoder."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import comfy.sd1_clip
import torch
from torch import Tensor

_CLIP_END = 49407

Slot = tuple[int, int]
"""A chunk of 77 tokens, and a place in it."""


def end_token(chunk: Sequence[tuple[Any, float]]) -> int:
    ends = (i for i, (t, _) in enumerate(chunk) if isinstance(t, int) and t == _CLIP_END)
    return next(ends, len(chunk) - 1)


def word_slots(tokens: dict[str, Any]) -> list[Slot]:
    """Where a prompt's own tokens are, without the start, end and padding of its chunks."""
    chunks = next(iter(tokens.values()))
    return [(row, i) for row, chunk in enumerate(chunks) for i in range(1, end_token(chunk))]


@contextmanager
def noised(clip: Any, slots: Sequence[Slot], amount: float, seed: int) -> Iterator[None]:
    """Noise at the input of the last layer that is read, in each of the CLIP's encoders."""
    generator = torch.Generator().manual_seed(seed)
    rows, places = (list(each) for each in zip(*slots, strict=True))

    def perturb(encoder: Any, index: int, count: int, _: Any, inputs: tuple[Any, ...]) -> Any:
        # Clip skip reaches the encoder only as it starts.
        if index != (-1 if encoder.layer == "last" else encoder.layer_idx) % count:
            return None
        x: Tensor = inputs[0].clone()
        x[rows, places] += amount * torch.randn(len(slots), x.shape[-1], generator=generator).to(x)
        return x, *inputs[1:]

    with ExitStack() as hooks:
        for encoder in clip.cond_stage_model.modules():
            if isinstance(encoder, comfy.sd1_clip.SDClipModel):
                layers = encoder.transformer.text_model.encoder.layers
                for index, layer in enumerate(layers):
                    hook = partial(perturb, encoder, index, len(layers))
                    hooks.callback(layer.register_forward_pre_hook(hook).remove)
        yield
