"""Reads a ComfyUI model's weights, whichever clone's patches are loaded into its modules."""

from __future__ import annotations

from typing import Any

import comfy.lora
import torch
from torch import Tensor

from ...errors import EraserError

DENOISER = "diffusion_model."


class Weights:
    """By their names in the denoiser. Each is a new fp32 tensor on the CPU."""

    def __init__(self, model: Any) -> None:
        self._patches = model.get_key_patches(DENOISER)

    def __contains__(self, name: str) -> bool:
        return DENOISER + name in self._patches

    def stored_as(self, name: str) -> torch.dtype:
        weight = self._patches[DENOISER + name][0][0]
        return getattr(weight, "_qdata", weight).dtype

    def own(self, name: str) -> Tensor:
        """The checkpoint's, with no LoRA."""
        weight, convert = self._patches[DENOISER + name][0]
        if hasattr(weight, "tensor_type") or not weight.is_floating_point():
            raise EraserError(
                "This model's weights are packed, as in a GGUF file, so a sieve cannot read them. "
                "Load the safetensors checkpoint, or use a gated eraser."
            )
        return convert(weight.detach().to("cpu", torch.float32, copy=True), inplace=True)

    def of_layer(self, layer: str) -> Tensor:
        return self.own(f"{layer}.weight")

    def effective(self, name: str) -> Tensor:
        """With every LoRA, merge and sieve."""
        key = DENOISER + name
        return comfy.lora.calculate_weight(self._patches[key][1:], self.own(name), key)
