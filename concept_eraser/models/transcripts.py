"""Remembers the prompt that each encoding came from, for as long as its host keeps the encoding.

A denoiser is given only numbers, after its host has cast, batched, repeated and joined them. So an
encoding is recognised by its values, and one that was blended or edited is not recognised at all.
"""

from __future__ import annotations

import math
import weakref
from typing import NamedTuple

import torch
from torch import Tensor

_CHANNELS = 16
_ROUNDING = 2**-7
"""Twice that of bfloat16."""
_SMALLEST = 1e-4


class Transcript(NamedTuple):
    """The words of one row of text."""

    text: str = ""
    whole: bool = False
    """Whether they account for all of its tokens."""


_noted: dict[int, list[tuple[Tensor, str]]] = {}


def note(encoding: Tensor, *prompts: str) -> None:
    """`encoding` is [length, width] or [rows, length, width]. Prompts share its rows evenly."""
    rows = sample_of(encoding.reshape(-1, *encoding.shape[-2:]))
    if _noted.pop(id(encoding), None) is None:
        weakref.finalize(encoding, _noted.pop, id(encoding), None)
    firsts = map(_without_leading_zeros, rows[:: len(rows) // len(prompts)])
    _noted[id(encoding)] = list(zip(firsts, prompts, strict=True))


def sample_of(text: Tensor) -> Tensor:
    """A few channels of every token, on the CPU: enough to tell two prompts apart."""
    few = text.detach()[..., :: math.ceil(text.shape[-1] / _CHANNELS)]
    return few.to("cpu", torch.float32, copy=True)


def transcript_of(sample: Tensor) -> Transcript:
    """`sample` is one row of `sample_of`. Of two prompts with one encoding, the later is taken."""
    noted = [pair for pairs in reversed(list(_noted.values())) for pair in pairs]
    noted.sort(key=lambda pair: -len(pair[0]))
    sample, prompts = _without_leading_zeros(sample), list[str]()
    while found := next((pair for pair in noted if _begins(sample, pair[0])), None):
        prompts.append(found[1])
        sample = sample[len(found[0]) :]
    # Hosts pad a batch's shorter rows with zeros, or with their last token.
    padding = bool((sample == sample[:1]).all())
    return Transcript("\n".join(dict.fromkeys(prompts)), bool(prompts) and padding)


def _without_leading_zeros(sample: Tensor) -> Tensor:
    """ComfyUI pads Flux 2's text in front."""
    return sample[int(sample.any(1).int().argmax()) :]


def _begins(sample: Tensor, start: Tensor) -> bool:
    head = sample[: len(start)]
    return head.shape == start.shape and torch.allclose(head, start, _ROUNDING, _SMALLEST)
