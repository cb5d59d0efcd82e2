"""A pipeline's VAE as a `Codec`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from ...errors import EraserError
from .backbones import PipelineModel


class PipelineCodec:
    """It scales latents as the pipeline does."""

    def __init__(self, model: PipelineModel) -> None:
        self._model, self._vae = model, getattr(model.pipeline, "vae", None)
        if self._vae is None:
            raise EraserError("This pipeline has no VAE, and pictures need one. Load it whole.")
        self.pixels: int = model.pipeline.vae_scale_factor
        config = self._vae.config
        self._scale, self._shift = config.scaling_factor, config.get("shift_factor") or 0.0

    def encode(self, picture: Tensor) -> Tensor:
        with self._ready() as vae:
            found = vae.encode(
                (2 * picture - 1).movedim(2, 0)[None].to(self._model.device, vae.dtype)
            )
        latent = found.latent_dist.mode() if hasattr(found, "latent_dist") else found.latents
        return (latent[0].float().cpu() - self._shift) * self._scale

    def decode(self, latents: Tensor) -> Tensor:
        with self._ready() as vae:
            own = (latents / self._scale + self._shift).to(self._model.device, vae.dtype)
            pictures = torch.cat([vae.decode(one[None]).sample.float().cpu() for one in own])
        return ((pictures.movedim(1, 3) + 1) / 2).clamp(0, 1)

    @contextmanager
    def _ready(self) -> Iterator[Any]:
        """SDXL's overflows in fp16. An offloaded one is put away again."""
        vae: Any = self._vae
        upcast = vae.dtype == torch.float16 and vae.config.get("force_upcast", False)
        try:
            with torch.no_grad():
                yield vae.float() if upcast else vae
        finally:
            if upcast:
                vae.half()
            for hook in getattr(self._model.pipeline, "_all_hooks", ()):
                hook.offload()
