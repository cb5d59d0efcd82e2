"""GLoCE's gate and edit at one layer."""

from __future__ import annotations

from typing import NamedTuple

from torch import Tensor

EPSILON = 1e-8
"""Added to a score's denominator: a token at the origin scores 0."""


class SubspaceEdit(NamedTuple):
    """GLoCE's gate and edit of one concept at one layer of width D. For a token x:

    score = |basis (x - origin)|^2 / |x - origin|^2
    gate  = sigmoid(slope * (score - threshold))
    out   = x + strength * gate * (bias + up' down x - x)
    """

    basis: Tensor  # [gate rank, D]
    origin: Tensor  # [D]
    threshold: Tensor  # []
    slope: Tensor  # []
    down: Tensor  # [edit rank, D]
    up: Tensor  # [edit rank, D]
    bias: Tensor  # [D]
