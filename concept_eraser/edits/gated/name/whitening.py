"""Takes out of text tokens what all text has in common, so that a name stands out."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

AXES = 64
MOST_CHANNELS = 2048
"""Of wider text, evenly spaced channels are read: Flux2's covariance would take 1 GB."""
_RIDGE = 0.1


class Whitening(NamedTuple):
    """A linear map of text tokens that shrinks the directions in which all text varies most.

    It has no mean, so a host that weights a word by scaling its tokens changes nothing. A host that
    scales them about the empty prompt's tokens moves them along the shrunken axes.
    """

    scale: Tensor  # [channels read]
    axes: Tensor  # [axes, channels read], half precision: where tokens vary most
    shrink: Tensor  # [axes]: the share of each that is taken out

    @classmethod
    def of(cls, tokens: Tensor) -> Whitening:
        """`tokens` is [N, channels read]."""
        power = functional.normalize(tokens, dim=1).square().mean(0)
        scale = (power + _RIDGE * power[power > 0].median()).rsqrt()
        unit = functional.normalize(tokens * scale, dim=1)
        variances, axes = torch.linalg.eigh((unit.T @ unit).double())
        count = min(AXES, len(scale) // 2)
        floor = variances[-count - 1].clamp_min(1e-6 * variances[-1])
        shrink = 1 - (floor / variances[-count:].clamp_min(floor)).sqrt()
        return cls(scale, axes.T[-count:].half().contiguous(), shrink.float())

    def identity(self) -> bytes:
        """Equal for the copies that the files of one encoder hold."""
        return b"".join(part.numpy().tobytes() for part in (self.scale, self.axes[0], self.shrink))

    def __call__(self, tokens: Tensor) -> Tensor:
        """[..., width] in float32 as unit vectors of [..., channels read]."""
        scale, axes, shrink = (part.to(tokens) for part in self)
        scaled = every_nth(tokens, len(scale)) * scale
        return functional.normalize(scaled - (scaled @ axes.T * shrink) @ axes, dim=-1)


def every_nth(tokens: Tensor, most: int) -> Tensor:
    return tokens[..., :: math.ceil(tokens.shape[-1] / most)]


def windows(tokens: Tensor, span: int) -> Tensor:
    """For each place of [..., length, C], the direction of the sum of up to `span` from there."""
    padded = functional.pad(tokens, (0, 0, 0, span - 1))
    return functional.normalize(padded.unfold(-2, span, 1).sum(-1), dim=-1)
