"""The meaning gate as frozen data. Each probe scores other text 0, and the name about 1."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..name.gate import NameGate

CHUNK = 77
"""The tokens in one chunk of a UNet's text."""


class HeadProbe(NamedTuple):
    """What some of a UNet's cross-attention heads take from a prompt, along the concept's way:

    score = gain * sum over heads of softmax(text . key) . (text . value) - offset
    """

    keys: Tensor  # [heads, width], half precision: each head's mean query, through its keys
    values: Tensor  # [heads, width], half precision
    gain: Tensor  # []
    offset: Tensor  # []
    cut: Tensor  # []
    loose_cut: Tensor  # []: for text whose words are unknown, or that has a learned embedding

    def score(self, text: Tensor) -> Tensor:
        taken = attended(text, self.keys.float()) * self.values.float()
        return self.gain * taken.sum((-2, -1)) - self.offset


class SummaryProbe(NamedTuple):
    """How alike a chunk's last token is to the concept's, under the name gate's whitening."""

    direction: Tensor  # [channels read]
    centre: Tensor  # [channels read]
    cut: Tensor  # []


class ResponseProbe(NamedTuple):
    """What a transformer's layers add to a picture in its first step, along the concept's way.

    A response that is farther from the centre than any of the fit's counts for that much less.
    """

    direction: Tensor  # [features]
    centre: Tensor  # [features]
    scale: Tensor  # [features]: it puts the fit's responses within a length of 1
    cut: Tensor  # []

    def score(self, response: Tensor) -> Tensor:
        """Probes that are stacked give a score each."""
        moved = (response - self.centre) * self.scale
        return (moved * self.direction).sum(-1) / moved.norm(dim=-1).clamp_min(1)


PROBES: dict[str, Any] = {"heads": HeadProbe, "summary": SummaryProbe, "response": ResponseProbe}


class MeaningGate(NamedTuple):
    """A name gate, and further ways to open. A probe is absent if it could not be trusted."""

    name: NameGate
    heads: HeadProbe | None = None
    summary: SummaryProbe | None = None
    response: ResponseProbe | None = None
    wordings: tuple[str, ...] = ()
    """Phrases that open it, as `phrase_of` gives them."""
    excused: tuple[str, ...] = ()
    """Phrases to keep that a probe would open on. Only words open it in a prompt that has one."""

    @property
    def required(self) -> bool:
        return self.name.required

    @property
    def probes(self) -> dict[str, HeadProbe | SummaryProbe | ResponseProbe]:
        return {kind: probe for kind in PROBES if (probe := getattr(self, kind))}


def attended(text: Tensor, keys: Tensor) -> Tensor:
    """[..., length, width] as each head sees it, [..., heads, width]."""
    return torch.softmax(keys @ text.mT, dim=-1) @ text


def summaries(text: Tensor) -> Tensor:
    """Each chunk's last token. CLIP's padding repeats what its end token says."""
    return text[CHUNK - 1 :: CHUNK]
