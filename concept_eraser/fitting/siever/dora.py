"""Weight-decomposed low-rank adaptation (Liu et al., ICML 2024), with Concept Siever's scale."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor

from ...edits.sieve.sieve import Change

_TINY = 1e-20


class Dora(NamedTuple):
    """An adapter that trains the length and the direction of a weight's rows apart."""

    weight: Tensor  # V, frozen: [outputs, inputs]
    magnitude: Tensor  # m: [outputs]
    up: Tensor  # [outputs, rank]
    down: Tensor  # [rank, inputs]

    @classmethod
    def of(cls, weight: Tensor, rank: int, generator: torch.Generator) -> Dora:
        """A trainable adapter in fp32 that changes nothing yet."""
        frozen, (outputs, inputs) = weight.float(), weight.shape
        down = (2 * torch.rand(rank, inputs, generator=generator) - 1) / inputs**0.5
        own = frozen.norm(dim=1), frozen.new_zeros(outputs, rank), down.to(frozen.device)
        return cls(frozen, *(tensor.requires_grad_() for tensor in own))

    def change(self, beta: float = 1.0) -> Change:
        """w' - V, where w' = m (V + beta dV) / |V + beta dV|, or m dV / |dV| for infinite beta."""
        kept, beta = (0.0, 1.0) if math.isinf(beta) else (1.0, beta)
        direction = kept * self.weight + beta * self.up @ self.down
        gain = self.magnitude / direction.norm(dim=1).clamp_min(_TINY)
        return Change(kept * gain - 1, beta * gain[:, None] * self.up, self.down)
