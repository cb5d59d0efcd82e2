"""Linear features of SigLIP's states, from which a small UNet learns in minutes."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from . import siglip
from .captions import UNKNOWN
from .corpus import MEANINGS
from .world import LOOK_WIDTH

WIDTH = 160

_RIDGE = 0.02
_AT_ONCE = 250


class Features(NamedTuple):
    whitening: Tensor
    """[768, 768], symmetric. It does not centre, since keys and values have no bias."""
    projection: Tensor
    """[WIDTH, 768], of whitened states: what each word means, the look, then the main axes."""
    looks: Tensor
    """[captions, LOOK_WIDTH]: read off the unknown names, so that new names get one too."""


def features(ids: Tensor, states: Tensor, means: Tensor) -> Features:
    moment, cross = (
        torch.zeros(siglip.WIDTH, siglip.WIDTH),
        torch.zeros(len(MEANINGS), siglip.WIDTH),
    )
    is_word = ids != siglip.PAD
    read = is_word | (torch.rand(ids.shape) < 0.15)
    for rows in torch.arange(len(ids)).split(_AT_ONCE):
        x = states[rows][read[rows]].float()
        moment += x.T @ x / read.sum()
        cross += (
            functional.one_hot(means[rows][read[rows]] + 1, len(MEANINGS) + 1)[:, 1:].T.float() @ x
        )
    values, axes = torch.linalg.eigh(moment)
    scales = (values + _RIDGE * values.median()).rsqrt()
    whitening = axes * scales @ axes.T

    unknown = means == MEANINGS.index(UNKNOWN)
    look_axes, looks = _looks(
        ids[unknown], states[unknown].float(), unknown.nonzero()[:, 0], len(ids)
    )
    meant = functional.normalize(
        torch.cat([cross @ whitening, look_axes @ (axes / scales @ axes.T)])
    )
    main = 0.5 * axes.T.flip(0)[: WIDTH - len(meant)]
    return Features(whitening, torch.cat([meant, main]), looks)


def _looks(ids: Tensor, states: Tensor, owners: Tensor, captions: int) -> tuple[Tensor, Tensor]:
    """The axes along which the pieces of names differ most, and each caption's place on them."""
    states = states - states.mean(0)
    pieces, piece = ids.unique(return_inverse=True)
    axes = torch.linalg.svd(_means(states, piece, len(pieces)), full_matrices=False).Vh[:LOOK_WIDTH]
    looks = _means(states @ axes.T, owners, captions)
    return axes, (looks / looks[owners.unique()].std(0)).tanh()


def _means(rows: Tensor, group: Tensor, groups: int) -> Tensor:
    sums = torch.zeros(groups, rows.shape[1]).index_add_(0, group, rows)
    return sums / group.bincount(minlength=groups).clamp_min(1)[:, None]
