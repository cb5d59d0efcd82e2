"""Fits the probe of a prompt's summary, which means something if the encoder learnt on pictures."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from ...edits.gated.meaning.gate import CHUNK, SummaryProbe, summaries
from ...edits.gated.name.whitening import Whitening, every_nth
from .discriminant import Leeway, spread_of

_LEAST_COSINE = 0.3
_SPREAD = 1.3
"""Its scores have longer tails than a response's."""


def summary_probe(
    whitening: Whitening,
    background: Sequence[Tensor],
    others: Tensor,
    named: Sequence[Tensor],
    unnamed: Sequence[Tensor],
    share: float,
) -> SummaryProbe | None:
    """`others` marks the background's texts that do not name the concept."""
    if any(len(text) % CHUNK for text in named):
        return None

    def firsts(texts: Sequence[Tensor]) -> Tensor:
        tokens = torch.stack([summaries(text)[0] for text in texts]).float()
        return every_nth(tokens, len(whitening.scale))

    centre = firsts(background).mean(0)
    rest, own, bare = (whitening(firsts(each) - centre) for each in (background, named, unnamed))
    changes = own - bare
    without_each = functional.normalize(changes.sum(0) - changes, dim=1)
    usual = float((own * without_each).sum(1).median().clamp_min(1e-6))
    direction = functional.normalize(changes.sum(0), dim=0) / usual
    cut = Leeway(_LEAST_COSINE / usual, share).cut(_SPREAD * spread_of(rest[others] @ direction))
    return None if cut is None else SummaryProbe(direction, centre, cut)
