"""Reads and changes the pictures that a pipeline takes and gives, in any of their forms."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from ...files.pictures import as_tensor
from ...looks.lookout import Picture
from ...rules.placeholder import placeholder
from .pictures import PipelineCodec


def pictures_in(value: Any) -> Iterator[Picture]:
    """PIL images, NumPy's [..., H, W, channels] or torch's [..., channels, H, W], or lists."""
    if isinstance(value, Image.Image):
        yield value
    elif isinstance(value, (list, tuple)):
        for part in value:
            yield from pictures_in(part)
    elif isinstance(value, np.ndarray) and value.ndim > 2 and value.shape[-1] <= 4:
        scale = 255 if value.dtype == np.uint8 else 1
        yield from torch.tensor(value).reshape(-1, *value.shape[-3:]) / scale
    elif isinstance(value, Tensor) and value.ndim > 2 and value.shape[-3] in (1, 3):
        # A pipeline takes -1..1 as well as 0..1, and tells them apart in the same way.
        levels = (value + 1) / 2 if value.min() < 0 else value
        yield from levels.movedim(-3, -1).reshape(-1, *value.shape[-2:], value.shape[-3])


def unpacked(latents: Tensor, size: tuple[int, int]) -> Tensor:
    """[N, channels, H, W] on the CPU. Flux keeps its latents as tokens of 2 x 2 cells."""
    latents = latents.float().cpu()
    if latents.ndim == 4:
        return latents
    return functional.pixel_shuffle(latents.mT.unflatten(2, (size[0] // 2, size[1] // 2)), 2)


def take_row(output: Any, other: Any, row: int) -> None:
    """Put another call's picture into `output`, with whatever else is said of that picture."""
    for part in range(len(output)):
        if output[part] is not None:
            output[part][row] = other[part][row]


def withhold(images: Any, row: int, codec: PipelineCodec | None, size: tuple[int, int]) -> None:
    """Put the placeholder in a picture's place. With a `codec`, the pictures are latents."""
    own = images[row]
    if codec:
        label = as_tensor(placeholder(size[1] * codec.pixels, size[0] * codec.pixels))
        latent = codec.encode(label)
        images[row] = (
            latent if own.ndim == 3 else functional.pixel_unshuffle(latent, 2).flatten(1).T
        )
    elif isinstance(own, Image.Image):
        images[row] = placeholder(*own.size)
    elif isinstance(own, Tensor):
        images[row] = as_tensor(placeholder(own.shape[2], own.shape[1])).movedim(2, 0)
    else:
        images[row] = as_tensor(placeholder(own.shape[1], own.shape[0])).numpy()
