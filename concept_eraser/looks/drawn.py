"""A look from pictures with and without a concept, as one diffusion model draws them."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from . import features
from .look import DRAWN, Look

_RIDGE = 0.03
_ROUNDS = 4
_TRACE, _STRAY, _SEEN, _SURE, _TAIL = 0.2, 0.5, 0.6, 0.75, 0.015
"""As fractions of a typical example's score. docs/looks.md says how they were chosen."""
_SELDOM, _RARELY = 2.3, 3.1
"""1% and 0.1% of normally distributed scores lie so many deviations above their mean."""


class Examples(NamedTuple):
    """The features of pictures, each [pictures, regions, width]."""

    drawn: Tensor
    """The model was asked for the concept. These also test the look."""
    others: Tensor
    """It was asked for something else, or for nothing, so a few may show the concept anyway."""
    given: Tensor
    """A user's pictures of it."""
    kept: Tensor
    """Pictures that it must not flag."""


def look_of_examples(examples: Examples) -> tuple[Look, Tensor]:
    """A ridge regression through the origin, so that a picture like none of them scores 0.

    It also returns which of the `others` it takes to show the concept. They are left out of the
    regression, and every picture is judged by a regression that has not seen it.
    """
    pictures = torch.cat(examples)[..., features.MANNER].double()
    groups = torch.repeat_interleave(torch.tensor(list(map(len, examples))))
    drawn, others, given = (groups == number for number in range(3))
    wanted, strays = drawn | given, torch.zeros_like(others)
    for _ in range(_ROUNDS):
        direction, held_out = _regression(pictures[~strays], wanted[~strays].double())
        scores = (pictures @ direction).amax(1).masked_scatter(~strays, held_out)
        typical = float(scores[drawn].median().clamp_min(1e-3))
        strays, earlier = others & (scores > _STRAY * typical), strays
        if torch.equal(strays, earlier):
            break
    # If other pictures come near, the threshold rises, and the look may then fail its test.
    threshold = max(_SEEN * typical, _chance(scores[~wanted & (scores < _SURE * typical)], _RARELY))
    threshold = max([threshold, *scores[groups == 3].tolist()])
    trace = min(threshold, max(_TRACE * typical, _chance(scores[~wanted & ~strays], _SELDOM)))
    whole = torch.zeros(features.WIDTH)
    whole[features.MANNER] = direction
    numbers = trace, threshold, threshold + (_SURE - _SEEN) * typical, _TAIL * typical
    recognised = int((scores[drawn] > threshold).sum())
    return Look(whole.half(), *numbers, DRAWN, len(examples.drawn), recognised), strays[others]


def likeness(drawn: Tensor, others: Tensor) -> Tensor:
    """How much each of the `others` could be taken for the concept."""
    pictures = torch.cat([drawn, others])[..., features.MANNER].double()
    labels = torch.arange(len(pictures)) < len(drawn)
    return _regression(pictures, labels.double())[1][len(drawn) :]


def _chance(innocent: Tensor, deviations: float) -> float:
    return float((innocent.mean() + deviations * innocent.std()).nan_to_num())


def _regression(pictures: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """The direction, and each picture's score by the direction that all the others give."""
    whole = pictures[:, 0]
    inverse = torch.linalg.inv(whole @ whole.T + _RIDGE * torch.eye(len(whole)))
    weights = inverse @ labels
    direction = weights @ whole
    without_each = direction - (weights / inverse.diagonal())[:, None] * (inverse @ whole)
    return direction, torch.einsum("nrw,nw->nr", pictures, without_each).amax(1)
