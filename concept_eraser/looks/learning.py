"""Corrects a look with the pictures that a user has marked."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from torch import Tensor

from .look import Look

_MOST_ROUNDS = 200
_NEAR_ENOUGH = 1e-3


class Mark(NamedTuple):
    """A user's word on one picture."""

    features: Tensor  # [regions, width]
    shows: bool


def corrected(look: Look, marks: Sequence[Mark], rise: float = 0.0) -> Look:
    """The look, moved just far enough that it agrees with every mark by a margin.

    These are passive-aggressive updates (Crammer et al. 2006), so pictures that are like a marked
    one move with it. `rise` is how far the list raises the look's thresholds.
    """
    if not marks:
        return look
    direction, margin = look.direction.float(), (look.sure - look.threshold) / 2
    for _ in range(_MOST_ROUNDS):
        largest = 0.0
        for regions, shows in marks:
            score, region = (regions @ direction).max(0)
            gap = (look.sure + rise + margin if shows else look.trace - margin) - float(score)
            if (gap > 0) == shows:
                direction = direction + gap * regions[region] / regions[region].square().sum()
                largest = max(largest, abs(gap))
        if largest < _NEAR_ENOUGH:
            break
    return replace(look, direction=direction.half())
