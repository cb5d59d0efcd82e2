"""A fitted sieve: frozen data, and the change that it makes to a weight."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from ...concepts.lists import Concept
from ...looks.look import Look
from ...models.families import Architecture
from ..provenance import Provenance, require_architecture


class Change(NamedTuple):
    """rows * W + up down, to be added to a linear layer's weight W. A DoRA's has this form."""

    rows: Tensor  # [outputs]
    up: Tensor  # [outputs, rank]
    down: Tensor  # [rank, inputs]

    def __call__(self, x: Tensor, product: Tensor) -> Tensor:
        """What it adds to the layer's output, given `product`, which is W x."""
        return product * self.rows + x.to(self.down.dtype) @ self.down.T @ self.up.T

    def dense(self, weight: Tensor) -> Tensor:
        return self.rows[:, None] * weight + self.up @ self.down

    def minus(self, other: Change) -> Change:
        up, down = torch.cat([self.up, -other.up], dim=1), torch.cat([self.down, other.down])
        return Change(self.rows - other.rows, up, down)

    def bound(self, weight_norm: Tensor) -> Tensor:
        """The most that its norm can be, as a share of the weight's."""
        return self.rows.abs().max() + self.up.norm() * self.down.norm() / weight_norm


class Tau(NamedTuple):
    """One layer of a sieve, with the low-rank part as its singular value decomposition.

    Unit vectors lose little in half precision, however small the change is.
    """

    rows: Tensor  # [outputs]
    left: Tensor  # [outputs, rank], half precision
    gains: Tensor  # [rank]
    right: Tensor  # [rank, inputs], half precision

    @classmethod
    def of(cls, change: Change) -> Tau:
        rows, up, down = (t.detach().cpu().double() for t in change)
        (a, upper), (b, lower) = torch.linalg.qr(up), torch.linalg.qr(down.T)
        u, gains, v = torch.linalg.svd(upper @ lower.T, full_matrices=False)
        # What two equal adapters leave of each other is rounding.
        gains[gains <= 1e-12 * up.norm() * down.norm()] = 0
        return cls(rows.float(), (a @ u).half(), gains.float(), (v @ b.T).half())

    @property
    def change(self) -> Change:
        return Change(self.rows, self.left.float() * self.gains, self.right.float())


@dataclass(frozen=True, eq=False)
class Sieve:
    """An edit of a model's weights that takes one concept out, whatever the prompt.

    At strength s, each weight becomes W - s * scale * tau, in its top-scoring columns.
    """

    concept: Concept
    kind: str
    method: str
    architecture: Architecture
    layers: Mapping[str, Tau]
    """By the linear layer's name in the original checkpoint."""
    scale: float = 1.0
    """The paper's lambda."""
    columns: float = 100.0
    """A percentage."""
    provenance: Provenance = field(default_factory=Provenance)
    look: Look | None = None
    """What the concept looks like. Files from before format 7 have none."""

    def require(self, model: Architecture, source: str) -> None:
        require_architecture(self.architecture, model, source, self.concept.name)


def top_columns(tau: Tensor, weight: Tensor, percent: float) -> Tensor:
    """A mask of the columns in which tau is largest for the weight's own size."""
    scores = tau.norm(dim=0) / weight.norm(dim=0).clamp_min(1e-12)
    mask = torch.zeros(len(scores), dtype=torch.bool)
    count = math.ceil(len(mask) * percent / 100)
    mask[scores.argsort(descending=True, stable=True)[:count]] = True
    return mask
