"""Reads a ComfyUI model's weights, whichever clone's patches are loaded into its modules."""

from __future__ import annotations

from typing import Any

import comfy.lora
import torch
from comfy.model_patcher import get_key_weight
from torch import Tensor

from ...errors import EraserError

DENOISER = "diffusion_model."


def is_merge(patch: Any) -> bool:
    """ComfyUI keeps a merged checkpoint as patches too, each a list where a LoRA's is not."""
    return isinstance(patch[1], list) or patch[2] != 1


class Weights:
    """Reads a denoiser's weights by name, each as a new fp32 tensor on the CPU."""

    def __init__(self, model: Any) -> None:
        self._model = model

    def stored_as(self, name: str) -> torch.dtype:
        weight, _ = self._stored(DENOISER + name)
        return getattr(weight, "_qdata", weight).dtype

    def is_as_stored(self, name: str) -> bool:
        """Whether neither a scale nor a patch comes between the stored numbers and `effective`."""
        weight, convert = self._stored(DENOISER + name)
        return not (convert or hasattr(weight, "_qdata") or DENOISER + name in self._model.patches)

    def of_layer(self, layer: str) -> Tensor:
        """The checkpoint's, or a model merge's, with no LoRA or sieve."""
        key = f"{DENOISER}{layer}.weight"
        return self._patched(key, list(filter(is_merge, self._model.patches.get(key, ()))))

    def effective(self, name: str) -> Tensor:
        """With every LoRA, merge and sieve."""
        return self._patched(DENOISER + name, self._model.patches.get(DENOISER + name, []))

    @torch.no_grad()
    def _patched(self, key: str, patches: list[Any]) -> Tensor:
        weight, convert = self._stored(key)
        if hasattr(weight, "tensor_type") or not weight.is_floating_point():
            raise EraserError(
                "This model's weights are packed, as in a GGUF file, so a sieve cannot read them. "
                "Load the safetensors checkpoint, or use a gated eraser."
            )
        own = weight.detach().to("cpu", torch.float32, copy=True)
        own = convert(own, inplace=True).float() if convert else own
        return comfy.lora.calculate_weight(patches, own, key)

    def _stored(self, key: str) -> tuple[Tensor, Any]:
        """One at a time: the host's `get_key_patches` fails on a quantised model's scales."""
        try:
            weight, _, convert = get_key_weight(self._model.model, key)
        except AttributeError:
            raise KeyError(key) from None
        if not isinstance(weight, Tensor):
            raise KeyError(key)
        if hooked := self._model.hook_backup.get(key):
            weight = hooked[0]
        return (backup.weight if (backup := self._model.backup.get(key)) else weight), convert
