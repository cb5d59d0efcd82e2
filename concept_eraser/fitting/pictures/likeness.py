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

_LOOKS, _PICTURES = 9, 4
_ENOUGH_OF_A_THING = 0.5
"""From this pull, a prompt explains a picture better than one without the name."""
_NO_FLUKE = 2.0
"""In standard errors."""
_SEED = -7_000


def likeness_of(pull_: float, kind: str) -> float:
    """From 0 to 1. Pictures with far more of a style than a cue adds are of another style.

    A thing is a small part of a picture, and the model places it only roughly.
    """
    likeness = min(pull_, 1 / max(pull_, 1e-6)) if kind == "style" else pull_ / _ENOUGH_OF_A_THING
    return min(max(likeness, 0.0), 1.0)


class HeldOut:
    """Some pictures, and how far they bear a cue out."""

    rows = 3 * _LOOKS

    def __init__(self, context: FitContext, latents: Tensor, cue: str) -> None:
        self._cue = context.encodings.of([context.names.survey.carried(cue)])
        looks = self._looks(context, latents, _LOOKS)
        cosines = torch.cat([look.cosine() for look in looks])
        self._pull, self._cosine = float(pull(looks)), float(cosines.mean())
        steady = self._cosine > _NO_FLUKE * cosines.std() / len(looks) ** 0.5
        self.likeness = likeness_of(self._pull, context.recipe.kind) if steady else 0.0

    def left(self, context: FitContext, cues: Sequence[str], edit: Hook) -> Figures:
        """The share of edited pictures that bear the cue out half as well as they do."""
        sampler = context.sampler(STEPS, _SEED - context.recipe.seed).down_to(COARSE)
        prompts = [context.names.survey.carried(cues[n % len(cues)]) for n in range(_PICTURES)]
        looks = self._looks(context, sampler.sample(prompts, edit).nan_to_num(0, 0, 0), _PICTURES)
        shown = [pull([k]) > self._pull / 2 and k.cosine() > self._cosine / 2 for k in looks]
        return {HELD_OUT: sum(map(bool, shown)) / _PICTURES, f"{HELD_OUT}_pictures": _PICTURES}

    def _looks(self, context: FitContext, latents: Tensor, count: int) -> list[Agreement]:
        views = Views(context, latents)
        return [views.agreement(number, self._cue) for number in range(count)]
