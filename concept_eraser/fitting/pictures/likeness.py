"""Judges a cue, and then its eraser, against the pictures that the search was never shown."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from ...edits.verdict import HELD_OUT, Figures
from ...models.protocol import Hook
from ..check.checker import COARSE, STEPS
from ..context import FitContext
from .views import Agreement, Views, pull

_LOOKS, _PICTURES = 6, 4
_NO_FLUKE = 2.0
"""In standard errors."""
_SEED = -7_000


def likeness_of(pull_: float) -> float:
    """1 where pictures have just what a cue adds. Those with far more are of something else."""
    return max(0.0, min(pull_, 1 / max(pull_, 1e-6)))


class HeldOut:
    """Some pictures, and how far they bear a cue out."""

    rows = 3 * _LOOKS

    def __init__(self, context: FitContext, latents: Tensor, cue: str) -> None:
        self._cue = context.encodings.of([context.names.survey.carried(cue)])
        looks = self._looks(context, latents, max(_LOOKS, len(latents)))
        self._pull, each = float(pull(looks)), torch.cat([pull([look]) for look in looks])
        steady = each.mean() > _NO_FLUKE * each.std() / len(each) ** 0.5
        self.likeness = likeness_of(self._pull) if steady else 0.0

    def left(self, context: FitContext, cues: Sequence[str], edit: Hook) -> Figures:
        """The share of edited pictures that have half of their pull."""
        sampler = context.sampler(STEPS, _SEED - context.recipe.seed).down_to(COARSE)
        prompts = [context.names.survey.carried(cues[n % len(cues)]) for n in range(_PICTURES)]
        looks = self._looks(context, sampler.sample(prompts, edit).nan_to_num(0, 0, 0), _PICTURES)
        shown = sum(float(pull([look])) > self._pull / 2 for look in looks)
        return {HELD_OUT: shown / _PICTURES, f"{HELD_OUT}_pictures": _PICTURES}

    def _looks(self, context: FitContext, latents: Tensor, count: int) -> list[Agreement]:
        views = Views(context, latents)
        return [views.agreement(number, self._cue) for number in range(count)]
