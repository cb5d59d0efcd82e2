"""The formulas of the paired fit, from one layer's replays to its image gate and edit."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from ...edits.gated.paired import PairedEdit

_GATE_RIDGE = 0.1
_SLOPE = 20.0
_ITERATIONS = 4
_TINY = 1e-12


class Balance(NamedTuple):
    """How a fit weighs erasing against sparing."""

    ridge: float = 0.1
    missed: float = 0.004
    """The share of the concept's effect that lies on tokens below the loose threshold."""
    sparing: float = 1.0
    """The weight of leaving other prompts' tokens alone, against that of mapping the concept's."""


USUAL = Balance()


def solve(
    target: Tensor,
    mapped: Tensor,
    others: Tensor,
    rank: int,
    balance: Balance = USUAL,
    gates: bool = True,
    usual: Callable[[Tensor], Tensor] = torch.mean,
) -> PairedEdit:
    """`target` and `mapped` are the same [N, D] tokens with the concept and with its mapping.

    Sums over tokens are taken on their device, and the D x D systems are solved on the CPU.
    The ridge is a share of the `usual` variance.
    Without `gates`, the edit acts on every token wherever the text gate is open.
    """
    centre = others.mean(0)
    scale = (others - centre).square().mean().sqrt().clamp_min(_TINY)
    change = (mapped - target) / scale
    x = (target - centre) / scale
    negatives = (others - centre) / scale
    direction, loose, strict = _image_gate(x, change.square().sum(1), negatives, balance.missed)
    if not gates:
        direction, loose, strict = 0 * direction, 0 * loose - _SLOPE, 0 * strict + _SLOPE

    def gated(tokens: Tensor) -> Tensor:
        gate = torch.sigmoid(tokens @ direction - loose)[:, None]
        return torch.cat([tokens * gate, gate], dim=1)

    inputs, spared = gated(x), gated(negatives)
    gram = inputs.T @ inputs / len(x) + balance.sparing * spared.T @ spared / len(negatives)
    cross = (inputs.T @ change / len(x)).cpu()
    factors = torch.linalg.lu_factor(_with_ridge(gram.cpu(), balance.ridge, usual))
    solved = partial(torch.linalg.lu_solve, *factors)
    # Reduced-rank regression (Izenman 1975): keep the directions that explain most.
    up = _leading_axes(lambda axes: cross.T @ solved(cross @ axes), cross.shape[1], rank).half()
    down = solved(cross @ up.float().T)[:-1].T.contiguous().half()
    last = torch.zeros(len(cross), 1).index_fill_(0, torch.tensor(len(cross) - 1), 1)
    centre, scale, direction = centre.cpu(), scale.cpu(), direction.cpu()
    bias = scale * (solved(last)[:, 0] @ cross) - (down.float() @ centre) @ up.float()
    shift = direction @ centre / scale
    return PairedEdit(direction / scale, loose.cpu() + shift, strict.cpu() + shift, down, up, bias)


def _leading_axes(times: Callable[[Tensor], Tensor], width: int, rank: int) -> Tensor:
    """[rank, width], of a symmetric matrix that is known by its products (Halko et al. 2011)."""
    axes = torch.randn(width, min(width, 4 * rank), generator=torch.Generator().manual_seed(0))
    for _ in range(_ITERATIONS):
        axes = torch.linalg.qr(times(axes)).Q
    best = torch.linalg.eigh(axes.T @ times(axes)).eigenvectors.T[-rank:].flip(0)
    leading: Tensor = best @ axes.T
    return leading


def _image_gate(
    x: Tensor, effect: Tensor, negatives: Tensor, missed: float
) -> tuple[Tensor, Tensor, Tensor]:
    """A direction on which the concept's tokens stand out, with a loose and a strict threshold."""
    weights = (effect + _TINY) / (effect + _TINY).sum()
    mean, covariance = (weights @ x).cpu(), (negatives.T @ negatives / len(negatives)).cpu()
    direction = torch.linalg.solve(_with_ridge(covariance, _GATE_RIDGE), mean)
    direction = (_SLOPE * direction / (direction @ mean).clamp_min(_TINY)).to(x.device)
    scores, order = (x @ direction).sort()
    below = int((weights[order].cumsum(0) < missed).sum())
    loose = scores[below]
    return direction, loose, (negatives @ direction).max().maximum(loose) + 4


def _with_ridge(
    matrix: Tensor, share: float, usual: Callable[[Tensor], Tensor] = torch.mean
) -> Tensor:
    return matrix + (share * usual(matrix.diagonal()) + _TINY) * torch.eye(len(matrix))
