"""A look from a user's pictures of a concept."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from . import features
from .look import FROM_PICTURES, Look


def look_of_pictures(examples: Tensor, kind: str) -> Look:
    """The direction of their mean. `examples` are at least two pictures' features.

    Each picture is also scored by the look of all the others, which tests the look.
    """
    name, half = features.half_for(kind)
    trace, threshold, sure, tail = features.thresholds(f"{FROM_PICTURES}.{name}")
    regions, whole = examples[..., half], examples[:, 0, half]
    without_each = functional.normalize(whole.sum(0) - whole, dim=1)
    held_out = torch.einsum("nrw,nw->nr", regions, without_each).amax(1)
    direction = torch.zeros(features.WIDTH)
    direction[half] = functional.normalize(whole.sum(0), dim=0)
    tested, recognised = len(examples), int((held_out > threshold).sum())
    return Look(direction.half(), trace, threshold, sure, tail, FROM_PICTURES, tested, recognised)
