"""Finds the directions in which real pictures' features vary for no good reason."""

from __future__ import annotations

from collections.abc import Iterable

import torch
from torch import Tensor

from concept_eraser.looks import siglip
from concept_eraser.looks.features import Whitening

from .real import Real

_AXES = 256
_WITHIN_ARTISTS, _WITHIN_FINETUNE, _PHOTOGRAPHS, _BETWEEN_CHECKPOINTS = 0.3, 0.6, 0.1, 1.0
"""How much each kind of variation counts as noise, for a style."""
_MANNER_RIDGE, _CONTENT_RIDGE = 0.3, 4.0
"""Beside a mean variance of about 1."""


def of_manner(real: Real) -> Whitening:
    """What differs between one artist's pictures, and between checkpoints, is not the style."""
    artists, finetune, photographs = (whole(part.values()) for part in real)
    mean = (artists.mean(0) + finetune.mean(0)) / 2
    scale = 1 / torch.cat([artists, finetune, photographs]).std(0)

    def within(sheets: Iterable[Tensor]) -> Tensor:
        return torch.cat([sheet[:, 0] - sheet[:, 0].mean(0) for sheet in sheets])

    noise = [
        (_WITHIN_ARTISTS, within(real.artists.values())),
        (_WITHIN_FINETUNE, within(real.finetune.values())),
        (_PHOTOGRAPHS, photographs - mean),
        (_BETWEEN_CHECKPOINTS, artists.mean(0, keepdim=True) - mean),
    ]
    rows = torch.cat([scale * rows * (weight / len(rows)) ** 0.5 for weight, rows in noise])
    return _shrinking(mean, scale, rows, _MANNER_RIDGE)


def of_content(real: Real) -> Whitening:
    """One scale serves all features, so that the text network's vectors keep their meaning."""
    pooled = whole(sheet for part in real for sheet in part.values())[:, -siglip.WIDTH :]
    centred = pooled - (mean := pooled.mean(0))
    scale = (1 / centred.std()).expand(siglip.WIDTH)
    return _shrinking(mean, scale, scale * centred / len(centred) ** 0.5, _CONTENT_RIDGE)


def whole(sheets: Iterable[Tensor]) -> Tensor:
    """The features of each whole picture, without those of its halves."""
    return torch.cat([sheet[:, 0] for sheet in sheets])


def _shrinking(mean: Tensor, scale: Tensor, noise: Tensor, ridge: float) -> Whitening:
    variances, axes = (part.flip(-1)[..., :_AXES] for part in torch.linalg.eigh(noise.T @ noise))
    return Whitening(mean, scale, axes.T, 1 - (ridge / (variances + ridge)).sqrt())
