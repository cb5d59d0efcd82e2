"""GLoCE's erasers at one layer, stacked: each token is edited by the one with the highest gate."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from .edit import EPSILON, SubspaceEdit


class CompetingStack(NamedTuple):
    """K edits with U distinct origins. Lower ranks are padded by zeros, which change nothing.

    Everything is measured from `centre`. Tokens have a large common part, and taking it off first
    keeps the expanded form of |x - origin|^2 accurate.
    """

    centre: Tensor  # [D]
    origins: Tensor  # [U, D], times -2. Erasers of one kind share theirs.
    origin_norms: Tensor  # [U]
    origin_of: Tensor  # [K]
    basis: Tensor  # [K * gate rank, D], times the root of the slope
    basis_offset: Tensor  # [K * gate rank]
    intercept: Tensor  # [K]
    ceiling: Tensor  # [K]: the logit at a score of 1
    factors: Tensor  # [K, (2 * edit rank + 1) * D + 1]: down, up, bias and strength

    @classmethod
    def of(cls, edits: Sequence[SubspaceEdit], strengths: Sequence[float]) -> CompetingStack:
        basis, origin, threshold, slope, down, up, bias = (
            pad_sequence(list(part), batch_first=True) if part[0].ndim == 2 else torch.stack(part)
            for part in zip(*edits, strict=True)
        )
        origins, origin_of = origin.unique(dim=0, return_inverse=True)
        centre = origins.mean(0)
        origins = origins - centre
        basis = basis * slope.sqrt()[:, None, None]
        bias = bias[:, None] + (down @ centre)[:, None] @ up
        strength = torch.tensor(strengths, dtype=slope.dtype)[:, None]
        return cls(
            centre=centre,
            origins=-2 * origins,
            origin_norms=origins.square().sum(1),
            origin_of=origin_of,
            basis=basis.flatten(0, 1),
            basis_offset=(basis @ (centre - origin)[..., None]).flatten(),
            intercept=-slope * threshold,
            ceiling=slope * (1 - threshold),
            factors=torch.cat([part.flatten(1) for part in (down, up, bias, strength)], dim=1),
        )

    def like(self, x: Tensor) -> CompetingStack:
        return CompetingStack(*(t.to(x) if t.is_floating_point() else t.to(x.device) for t in self))

    def first(self, count: int) -> CompetingStack:
        """Views of the first erasers' tensors."""
        rows = count * len(self.basis) // len(self.intercept)
        return CompetingStack(
            *(self.centre, self.origins, self.origin_norms, self.origin_of[:count]),
            *(self.basis[:rows], self.basis_offset[:rows], self.intercept[:count]),
            *(self.ceiling[:count], self.factors[:count]),
        )

    def edit(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Edited [T, D] tokens, with each one's gate and winner."""
        count, width = len(self.intercept), x.shape[1]
        centred = x - self.centre
        inside = functional.linear(centred, self.basis, self.basis_offset).square_()
        if len(self.basis) > count:
            inside = inside.unflatten(1, (count, -1)).sum(2)
        distance = (centred[:, None] @ centred[:, :, None])[:, 0]
        if len(self.origins) > 1:
            distance = functional.linear(centred, self.origins, self.origin_norms).add_(distance)
            distance = distance.clamp_min_(EPSILON).index_select(1, self.origin_of)
        else:
            distance.clamp_min_(EPSILON)
        # A score is at most 1. Rounding could make it more, right beside an origin.
        logits = torch.addcdiv(self.intercept, inside, distance, out=inside)
        # Gates are compared before the sigmoid, which saturates.
        logit, winner = logits.clamp_max_(self.ceiling).max(1)
        gate = logit.sigmoid_()

        chosen = self.factors.index_select(0, winner)
        factors, strength = chosen[:, :-1].unflatten(1, (-1, width)), chosen[:, -1:]
        rank = factors.shape[1] // 2
        down, up, bias = factors.split([rank, rank, 1], dim=1)
        mapped = torch.baddbmm(bias, centred[:, None] @ down.mT, up)[:, 0]
        return torch.lerp(x, mapped, gate[:, None] * strength), gate, winner
