"""Samples as KSampler does, and records the gates."""

from __future__ import annotations

from typing import Any

import comfy.samplers
import nodes
import torch
from torch import Tensor
from torch.nn import functional

from ...errors import EraserError
from ...heatmap.recording import Recording
from .apply import bank_of, with_bank
from .layers import Layers, noise_level

_PIXELS_PER_LATENT = 8


def sample_recording(
    model: Any, positive: Any, negative: Any, latent: dict[str, Any],
    seed: int, steps: int, cfg: float, sampler_name: str, scheduler: str,
) -> tuple[dict[str, Any], Recording]:  # fmt: skip
    bank = bank_of(model)
    if bank is None:
        raise EraserError(
            "The model has no eraser, so there are no gates to show. Connect the output of Apply "
            "Gated Eraser to Gate Heatmap."
        )
    sigmas = comfy.samplers.KSampler(model, steps, "cpu", sampler_name, scheduler, 1.0).sigmas
    sampling = model.get_model_object("model_sampling")
    recording = Recording(
        concepts=[member.eraser.concept.name for member in bank.members],
        layers=list(Layers.of(model).architecture.layers),
        levels=[noise_level(sampling, sigma) for sigma in sigmas[:-1].tolist()],
    )
    watched = with_bank(model, bank, recording.observe)
    (sampled,) = nodes.common_ksampler(
        watched, seed, steps, cfg, sampler_name, scheduler, positive, negative, latent
    )
    return sampled, recording


def pictures_of(model: Any, samples: Tensor, vae: Any) -> Tensor:
    """[N, H, W, 3]. Without a VAE, the rough colours of ComfyUI's latent preview."""
    if vae is not None:
        return vae.decode(samples).float().cpu()
    latent_format = model.get_model_object("latent_format")
    latent = latent_format.process_in(samples).float().cpu().movedim(1, 3)
    colours = latent @ torch.tensor(latent_format.latent_rgb_factors)
    colours += torch.tensor(latent_format.latent_rgb_factors_bias or [0.0])
    large = functional.interpolate(colours.movedim(3, 1), scale_factor=_PIXELS_PER_LATENT)
    return ((large.movedim(1, 3) + 1) / 2).clamp(0, 1)
