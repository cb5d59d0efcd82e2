"""From a picture's denoising errors under rival prompts to how far it shows a concept."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle
from statistics import fmean, stdev

import torch
from torch import Tensor

from ..faults import not_finite
from .scoring import PLAINLY_THERE, JudgedPictures

NAMED, MAPPED, MADE_UP, ALIKE, BARE = range(5)
"""The prompts that a picture is judged under."""
_STEADY, _NO_FLUKE = 3.5, 2.0
"""A name is known from so many standard errors above 0: the second if its margin is large."""
_FEWEST_STEADY = 5
_TOLD_APART = 0.75
"""A look-alike is a rival only if this share of the unedited pictures clearly beat it."""


def margins(errors: Tensor) -> Tensor:
    """By how much the concept's prompt beats both its mapping and a made-up name."""
    return errors[:, [MAPPED, MADE_UP]].amin(1) - errors[:, NAMED]


def unedited_margins(before: JudgedPictures) -> Tensor:
    return margins(finite(before.errors(NAMED, MAPPED, MADE_UP)))


def presence(after: JudgedPictures, before: JudgedPictures) -> Tensor:
    """How far each edited picture shows the concept, where the unedited ones average 1.

    A picture that its mapping explains best has none, whatever the other rivals would say.
    """
    sighted = (margins(after.errors(NAMED, MAPPED)) > 0).nonzero()[:, 0].tolist()
    errors = after.errors(MADE_UP, ALIKE, of=sighted)
    errors = torch.cat([before.errors(*[ALIKE] * bool(sighted)), errors])

    def shares(own: Tensor) -> Tensor:
        return (own / (PLAINLY_THERE * own[: len(before)].mean().clamp_min(1e-6))).clamp(0, 1)

    shown, distinct = shares(margins(errors)), shares(errors[:, ALIKE] - errors[:, NAMED])
    # What is left of a concept often looks more like its look-alike.
    if sighted and distinct[: len(before)].mean() >= _TOLD_APART:
        shown = shown.minimum(distinct)
    return shown[len(before) :] / shown[: len(before)].mean().clamp_min(0.5)


def known(before: JudgedPictures, names: Sequence[str], chance: float) -> float:
    """Over 1 if the model draws the name. `names` are its spellings in the pictures, in turn.

    Made-up names are no yardstick, since most models give each some look of its own.
    """
    every, spelled = unedited_margins(before).tolist(), defaultdict(list)
    # Spellings that the model ignores, and scenes that crowd it out, must not outvote the rest.
    for name, margin in zip(cycle(names), every):
        spelled[name].append(margin)
    scores = [0.0]
    for own in (sorted(each) for each in [every, *spelled.values()] if len(each) > 1):
        size = fmean(own[-max(2, len(own) // 2) :]) / chance
        steadiness = fmean(own) * len(own) ** 0.5 / max(stdev(own), 1e-6)
        scores.append(min(size, steadiness / _NO_FLUKE))
        if len(own) >= _FEWEST_STEADY:
            scores.append(steadiness / _STEADY)
    return min(max(scores), 1e6)


def finite(errors: Tensor) -> Tensor:
    if not torch.isfinite(errors).all():
        raise not_finite("its output")
    return errors
