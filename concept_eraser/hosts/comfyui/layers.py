"""Finds a ComfyUI model's family and cross-attention layers by looking at it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import comfy.supported_models as supported
import torch

from ...errors import EraserError
from ..families import Architecture
from ..protocol import Chunk, Site
from ..unet import Options as Options
from ..unet import (
    Place,
    by_place,
    cross_attention,
    note_inputs,
    noted_inputs,
    place_of,
    unet_architecture,
)

PATCH_POINT = "attn2_output_patch"
INPUT_POINT = "attn2_patch"

_FAMILIES = (
    (supported.SDXLRefiner, "sdxl-refiner"),
    (supported.SDXL, "sdxl"),
    (supported.SD20, "sd2"),
    (supported.SD15, "sd15"),
)


@dataclass(frozen=True)
class Layers:
    architecture: Architecture
    names: Mapping[Place, str]

    @classmethod
    def of(cls, model: Any) -> Layers:
        config = getattr(model.model, "model_config", None)
        known = (name for kind, name in _FAMILIES if isinstance(config, kind))
        family = getattr(type(config), "concept_eraser_family", None) or next(known, None)
        if family is None:
            raise EraserError(
                f"{type(config or model.model).__name__} models are not supported. Erasers work on "
                "SD1.x, SD2.x and SDXL."
            )
        layers = cross_attention(model.get_model_object("diffusion_model").named_modules())
        return cls(unet_architecture(family, layers), by_place(layers))

    def site(self, options: Options, level: float, chunks: tuple[Chunk, ...]) -> Site:
        """Where a patch is running, from the options that ComfyUI gives it."""
        height, width = options["activations_shape"][-2:]
        name = self.names[place_of(options)]
        return Site(name, (height, width), level, chunks, *noted_inputs(options))


def note_inputs_last(options: Options) -> None:
    """Regional prompting nodes swap the text in a patch of their own, so ours must follow it."""
    patches = options.setdefault("patches", {})
    others = [patch for patch in patches.get(INPUT_POINT, ()) if patch is not note_inputs]
    patches[INPUT_POINT] = [*others, note_inputs]


def noise_level(sampling: Any, sigma: float) -> float:
    """The noise-to-signal ratio at a sigma, found by having the model mix noise and signal."""
    noise, signal = torch.eye(2, dtype=torch.float64)
    mixed = sampling.noise_scaling(torch.tensor(sigma, dtype=torch.float64), noise, signal)
    return float(mixed[0] / mixed[1]) if mixed[1] > 0 else math.inf
