"""The one image model that every look is made for. A process loads it once, when first needed."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from os import PathLike
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors import safe_open
from torch import Tensor
from torch.nn import functional

from ..models.precision import full_precision
from ..progress import Progress, Status, no_progress
from . import features, model_files, siglip

_AT_ONCE = 8
_LOG = logging.getLogger("concept_eraser")


def _usual_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@dataclass
class Source:
    """Where the image model comes from and where it runs. Each host fills it in as it starts."""

    folder: Path | None = None
    """If it does not exist, the hub's cache is used."""
    device: Callable[[], torch.device] = _usual_device


SOURCE = Source()


def use_image_model(folder: str | PathLike[str] | None) -> None:
    """Read the image model from this folder from now on, or with None from the hub's cache."""
    if folder is not None and not Path(folder).is_dir():
        raise model_files.NoImageModelError(f"The image model's folder '{folder}' was not found.")
    SOURCE.folder = None if folder is None else Path(folder)


class ImageModel:
    """SigLIP, in fp32. Tensors go in and come out on the CPU."""

    def __init__(self, folder: Path) -> None:
        model_files.require_pinned(folder)
        self._folder = folder

    @torch.no_grad()
    def describe(self, squares: Sequence[Image.Image], progress: Progress = no_progress) -> Tensor:
        """The raw features, [N, regions, width], of pictures as `square` gives them."""
        found = []
        for start in range(0, len(squares), _AT_ONCE):
            levels = torch.from_numpy(np.array(squares[start : start + _AT_ONCE]))
            with full_precision(levels.to(SOURCE.device()).movedim(3, 1)) as pixels:
                found.append(features.extract(self._vision, pixels / 127.5 - 1).cpu())
            progress(start + len(levels), len(squares))
        return torch.cat(found)

    @torch.no_grad()
    def embed(self, texts: Sequence[str], progress: Progress = no_progress) -> Tensor:
        """A unit vector for each text. Few jobs need this half of the model, so it is not kept."""
        weights, found, device = self._weights(siglip.TEXT), [], SOURCE.device()
        for ids in siglip.tokenize(self._folder / model_files.VOCABULARY, texts).split(_AT_ONCE):
            with full_precision(torch.empty(0, device=device)):
                found.append(siglip.embed_text(weights, ids, device).cpu())
            progress(sum(map(len, found)), len(texts))
        return functional.normalize(torch.cat(found), dim=1)

    @cached_property
    def _vision(self) -> siglip.Weights:
        return self._weights(siglip.VISION)

    def _weights(self, network: str) -> siglip.Weights:
        with safe_open(self._folder / model_files.WEIGHTS, "pt") as file:
            names = [name for name in file.keys() if name.startswith(network)]  # noqa: SIM118
            return {name.removeprefix(network): file.get_tensor(name) for name in names}


def image_model(progress: Progress = no_progress, status: Status | None = None) -> ImageModel:
    """It raises `NoImageModelError` if the model is not here and cannot be downloaded."""
    logged = lru_cache(1)(_LOG.warning)
    return _loaded(model_files.find(SOURCE.folder, progress, status or logged))


_loaded = lru_cache(1)(ImageModel)


def square(picture: Tensor | Image.Image) -> Image.Image:
    """As SigLIP was trained on it: squeezed, and not cropped. A tensor is [H, W, 1, 3 or 4]."""
    if isinstance(picture, Tensor):
        colours = picture.detach()[..., :3].expand(-1, -1, 3).to("cpu", torch.float32)
        picture = Image.fromarray((colours.nan_to_num().clamp(0, 1) * 255).round().byte().numpy())
    return picture.convert("RGB").resize((siglip.SIDE, siglip.SIDE), Image.Resampling.BICUBIC)
