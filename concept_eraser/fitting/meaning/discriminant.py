"""Finds the direction in a model's responses that tells one concept from all other text."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

_RIDGE = 0.01
"""Of the background's whole variance, so that the number of features makes no difference."""
_OUTLIERS = 0.02
"""This share of the background may really evoke the concept."""
_LEAST_CUT, _DEVIATIONS = 0.4, 6.0
_HIGHEST_CUT = 0.9
STRICT = 0.6
"""What the reach `strict` leaves of a cut."""
_TINY = 1e-30


class Discriminant(NamedTuple):
    """It scores (response - centre) . direction, which is 1 for the name."""

    direction: Tensor
    centre: Tensor
    spread: float
    """Of other text's scores, each of which is taken as if the fit had not seen it."""


def discriminant(others: Tensor, named: Tensor, unnamed: Tensor) -> Discriminant:
    """Fisher's, for rows of features. `named` and `unnamed` differ in the concept alone."""
    centre = others.mean(0)
    x, change = others - centre, (named - unnamed).mean(0)
    gram = (x @ x.T).double()
    inverse = torch.linalg.inv(gram + (_RIDGE * gram.trace() + _TINY) * torch.eye(len(x)))
    direction = change - (inverse @ (x @ change).double()).float() @ x
    direction = direction / ((named - centre) @ direction).median().clamp_min(_TINY)
    # By Sherman and Morrison's formula, leaving a row out divides its score by this.
    kept = 1 - (gram * inverse).sum(1).float()
    return Discriminant(direction, centre, spread_of(x @ direction / kept))


def spread_of(scores: Tensor) -> float:
    lowest = scores.sort().values[: len(scores) - int(_OUTLIERS * len(scores))]
    return float(lowest.square().mean().sqrt())


def cut_for(spread: float, share: float, least: float = _LEAST_CUT) -> Tensor | None:
    """None if other text comes so near the name that a probe would only make mistakes."""
    cut = share * max(_DEVIATIONS * spread, least)
    return torch.tensor(cut) if cut < _HIGHEST_CUT else None
