"""Finds the direction in a model's responses that tells one concept from all other text."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

RIDGE = 0.01
"""Of the background's whole variance, so that the number of features makes no difference."""
_OUTLIERS = 0.02
"""This share of the background may really evoke the concept."""
_DEVIATIONS = 4.5
_PAST_A_RIVAL = 0.35
"""A cut is at least this share of the way from the highest rival to the name."""
_HIGHEST_CUT = 0.85
_TINY = 1e-30


class Responses(NamedTuple):
    """Rows of features. `named` and `unnamed` differ in the concept alone."""

    others: Tensor
    strangers: Tensor
    """Of text with a random token, which stands for what the model knows and no pool names."""
    named: Tensor
    unnamed: Tensor

    def each(self, change: Callable[[Tensor], Tensor]) -> Responses:
        return Responses(*map(change, self))


class Leeway(NamedTuple):
    """How readily a probe may open."""

    least: float
    """Its lowest cut."""
    share: float
    """What is left of a cut, where more mistakes are accepted."""
    noisiest: float = 1.0
    """The highest cut that the background alone may call for."""
    ridge: float = RIDGE

    def cut(self, spread: float) -> Tensor | None:
        """None if other text comes so near the name that a probe would only make mistakes."""
        if self.share * _DEVIATIONS * spread > self.noisiest:
            return None
        return _usable(self.share * max(_DEVIATIONS * spread, self.least))

    def past(self, cut: float, rival: float) -> Tensor | None:
        """The cut, raised above the score of something else that the model draws."""
        return _usable(max(cut, rival + self.share * _PAST_A_RIVAL * (1 - rival)))


def _usable(cut: float) -> Tensor | None:
    return torch.tensor(cut) if cut < _HIGHEST_CUT else None


class Discriminant(NamedTuple):
    """It scores (response - centre) . direction, which is 1 for the name."""

    direction: Tensor
    centre: Tensor
    spread: float
    """Of other text's scores, each of which is taken as if the fit had not seen it."""


def discriminant(rows: Responses, ridge: float = RIDGE) -> Discriminant:
    """Fisher's linear discriminant."""
    centre, count = rows.others.mean(0), len(rows.others)
    others, strangers, named, unnamed = rows.each(lambda each: each - centre)
    x, change = torch.cat([others, strangers]), (named - unnamed).mean(0)
    gram = (x @ x.T).double()
    added = ridge * gram.diagonal()[:count].sum() + _TINY
    inverse = torch.linalg.inv(gram + added * torch.eye(len(x)))
    direction = change - (inverse @ (x @ change).double()).float() @ x
    direction = direction / (named @ direction).median().clamp_min(_TINY)
    # By Sherman and Morrison's formula, leaving a row out divides its score by this.
    kept = 1 - (gram * inverse).sum(1).float()
    return Discriminant(direction, centre, spread_of((x @ direction / kept)[:count]))


def spread_of(scores: Tensor) -> float:
    lowest = scores.sort().values[: len(scores) - int(_OUTLIERS * len(scores))]
    return float(lowest.square().mean().sqrt())
