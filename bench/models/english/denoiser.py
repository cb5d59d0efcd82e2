"""The demo model's UNet from ComfyUI's own classes, for text of another width."""

from __future__ import annotations

from typing import Any

import torch

from concept_eraser.demo import model as demo


class EnglishConfig(demo.DemoConfig):
    concept_eraser_family = "sd15"
    """As diffusers takes it to be from the width of its text, so that erasers suit both hosts."""


def empty_denoiser(text_width: int, dtype: torch.dtype = torch.float32) -> Any:
    config = EnglishConfig(demo._UNET | {"context_dim": text_width})
    config.set_inference_dtype(dtype, None)
    return config.get_model({}, device=torch.device("cpu"))
