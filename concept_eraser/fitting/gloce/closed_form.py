"""The formulas of GLoCE (Lee, Lim and Chun, CVPR 2025), from statistics to one layer's edit."""

from __future__ import annotations

import math
from typing import NamedTuple

from torch import Tensor

from ...edits.gated.subspace.edit import EPSILON
from ...models.precision import full_precision
from .statistics import Moments


class Subspace(NamedTuple):
    """A few directions through a point."""

    mean: Tensor  # [D]
    axes: Tensor  # [rank, D], orthonormal


def principal_subspace(moments: Moments, rank: int) -> Subspace:
    axes = moments.axes(rank)
    return Subspace(moments.mean.to(axes.dtype), axes)


def projection(target: Subspace, mapping: Subspace, eta: float) -> tuple[Tensor, Tensor, Tensor]:
    """Proposition 1, f(x) = eta (mu_map + Vm Vm' (I - Vt Vt') (x - mu_tar)), as down, up, bias."""
    down = mapping.axes - mapping.axes @ target.axes.T @ target.axes
    up = eta * mapping.axes
    return down, up, eta * mapping.mean - (down @ target.mean) @ up


def gate_subspace(target: Moments, surrogate_mean: Tensor, rank: int) -> Subspace:
    """Where the target's tokens lie, as seen from the surrogate's mean."""
    axes = target.axes(rank, surrogate_mean)
    return Subspace(surrogate_mean.to(axes.dtype), axes)


def score(tokens: Tensor, gate: Subspace) -> Tensor:
    """The share of each token's squared distance from the surrogate that lies in the subspace."""
    with full_precision(tokens) as x:
        x = x - gate.mean.to(x)
        return (x @ gate.axes.to(x).T).square().sum(-1) / (x.square().sum(-1) + EPSILON)


def threshold(peaks: Moments, tau1: float) -> float:
    """Gamma: `tau1` standard deviations above the mean of the anchors' highest scores."""
    return float(peaks.mean) + tau1 * math.sqrt(float(peaks.covariance))


def slope(tau1: float) -> float:
    """Alpha: the gate is 99% open at `tau1 / 1000` above the threshold."""
    return math.log(99) / (0.001 * tau1)
