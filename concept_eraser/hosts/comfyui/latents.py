"""Turns ComfyUI's latents into pictures. Qwen-Image's are videos of one frame."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ...models.families import PIXELS_PER_LATENT


def with_time(model: Any, latents: Tensor) -> Tensor:
    """[N, C, H, W] in the shape that this model takes."""
    is_video = model.get_model_object("latent_format").latent_dimensions == 3
    return latents.unsqueeze(2) if is_video else latents


def size_of(model: Any, latent: dict[str, Any] | None) -> tuple[int, int] | None:
    """As KSampler takes it: newer hosts rescale an empty latent that was made for another VAE."""
    if not latent:
        return None
    own = getattr(model.get_model_object("latent_format"), "spacial_downscale_ratio", None)
    given, (height, width) = latent.get("downscale_ratio_spacial"), latent["samples"].shape[-2:]
    ratio = given / own if given and own and not latent["samples"].any() else 1
    return round(height * ratio), round(width * ratio)


def decode(vae: Any, samples: Tensor) -> Tensor:
    """[N, H, W, 3]."""
    return vae.decode(samples).flatten(0, -4)


def rough_colours(model: Any, samples: Tensor) -> Tensor:
    """As ComfyUI's latent preview has them, [N, H, W, 3]."""
    latent_format = model.get_model_object("latent_format")
    latent = latent_format.process_in(samples).float().cpu()
    latent = latent[:, :, 0] if latent.ndim == 5 else latent
    if unpack := getattr(latent_format, "latent_rgb_factors_reshape", None):
        latent = unpack(latent)
    colours = latent.movedim(1, 3) @ torch.tensor(latent_format.latent_rgb_factors)
    colours += torch.tensor(latent_format.latent_rgb_factors_bias or [0.0])
    large = functional.interpolate(colours.movedim(3, 1), scale_factor=PIXELS_PER_LATENT)
    return ((large.movedim(1, 3) + 1) / 2).clamp(0, 1)
