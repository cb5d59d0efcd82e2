"""Builds the demo model from ComfyUI's own classes."""

from __future__ import annotations

from typing import Any

import comfy.latent_formats
import comfy.model_base
import comfy.model_management
import comfy.model_patcher
import comfy.sd
import comfy.sd1_clip
import comfy.supported_models
import comfy.supported_models_base
import torch
from torch import Tensor
from torch.nn import functional

from ..models.families import PIXELS_PER_LATENT
from .weights import CLIP, LATENT_SCALE, TEXT_WIDTH, text_weights, unet_weights

_UNET = {
    "image_size": 32,
    "in_channels": 4,
    "out_channels": 4,
    "use_spatial_transformer": True,
    "legacy": False,
    "model_channels": 32,
    "channel_mult": [1, 2, 3],
    "num_res_blocks": [1, 1, 1],
    "transformer_depth": [0, 1, 1],
    "transformer_depth_middle": 1,
    "transformer_depth_output": [0, 0, 1, 1, 1, 1],
    "context_dim": TEXT_WIDTH,
    "use_linear_in_transformer": True,
}


class DemoLatent(comfy.latent_formats.LatentFormat):
    """The latent is the picture itself, in -1..1: red, green, blue and their mean."""

    scale_factor = LATENT_SCALE
    latent_rgb_factors = ((2.0, 0.0, 0.0), (0.0, 2.0, 0.0), (0.0, 0.0, 2.0), (0.0, 0.0, 0.0))


class DemoConfig(comfy.supported_models.SD15):
    """Describes the demo model to ComfyUI."""

    concept_eraser_family = "demo"
    unet_extra_config = {"num_heads": 4, "num_head_channels": -1}  # noqa: RUF012
    latent_format = DemoLatent

    def model_type(self, state_dict: Any, prefix: str = "") -> Any:
        return comfy.model_base.ModelType.V_PREDICTION


def to_latent(rgb: Tensor) -> Tensor:
    return torch.cat([rgb, rgb.mean(1, keepdim=True)], dim=1)


def empty_denoiser(dtype: torch.dtype = torch.float32) -> Any:
    config = DemoConfig(_UNET)
    config.set_inference_dtype(dtype, None)
    return config.get_model({}, device=torch.device("cpu"))


def empty_clip() -> Any:
    target = comfy.supported_models_base.ClipTarget(
        comfy.sd1_clip.SD1Tokenizer, comfy.sd1_clip.SD1ClipModel
    )
    options = {"clip_l_model_config": CLIP, "dtype": torch.float32}
    return comfy.sd.CLIP(target, model_options=options)


def load(dtype: torch.dtype = torch.float32) -> tuple[Any, Any, Any]:
    """The trained demo model as ComfyUI's MODEL, CLIP and VAE."""
    denoiser = empty_denoiser(dtype)
    denoiser.diffusion_model.load_state_dict(unet_weights())
    model = comfy.model_patcher.ModelPatcher(
        denoiser,
        comfy.model_management.get_torch_device(),
        comfy.model_management.unet_offload_device(),
    )

    clip = empty_clip()
    clip.cond_stage_model.clip_l.transformer.load_state_dict(text_weights())
    return model, clip, magnifier()


def magnifier() -> Any:
    """A magnifier in place of an autoencoder, so that latents and pictures relate as in SD."""

    def encode(pixels: Tensor, **_: Any) -> Tensor:
        return to_latent(functional.avg_pool2d(pixels, PIXELS_PER_LATENT))

    def decode(latent: Tensor, **_: Any) -> Tensor:
        return functional.interpolate(latent[:, :3], scale_factor=PIXELS_PER_LATENT)

    vae = comfy.sd.VAE({"pixel_space_vae": torch.tensor(1.0)}, dtype=torch.float32)
    vae.first_stage_model.encode, vae.first_stage_model.decode = encode, decode
    vae.downscale_ratio = vae.upscale_ratio = PIXELS_PER_LATENT
    vae.latent_channels = 4
    return vae
