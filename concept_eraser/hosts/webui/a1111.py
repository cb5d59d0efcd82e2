"""Automatic1111's model, which is plain torch modules."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch
from modules import devices, processing
from torch import Tensor

from ...models.protocol import Chunk, Hook
from ..common.plain.parts import Encoded
from ..common.plain.schedules import Diffusion
from ..common.taps import Call, tapped
from .backbone import WebUiModel


class A1111Model(WebUiModel):
    """Automatic1111's denoiser, which is edited through torch's hooks."""

    def __init__(self, sd_model: Any) -> None:
        super().__init__(sd_model, sd_model.model.diffusion_model)
        self.device, self.dtype = torch.device(devices.device), devices.dtype_unet
        self.schedule = Diffusion(sd_model.alphas_cumprod, sd_model.parameterization == "v")
        self._checkpoint = sd_model.sd_checkpoint_info.filename
        self._step: tuple[int, tuple[int, int]] | None = None
        self._rows_done = 0

    def own_weights(self) -> dict[str, Tensor]:
        return _without_loras(self.network)

    def text_weights(self) -> dict[str, Tensor]:
        # The host's backup of OpenCLIP's attention is not by parameter, so that is left out.
        weights = _without_loras(self.sd_model.cond_stage_model)
        return {name: weight for name, weight in weights.items() if ".attn." not in name}

    def tokenizers(self) -> list[Any]:
        return [m for m in self.sd_model.cond_stage_model.modules() if hasattr(m, "tokenize_line")]

    def precision(self) -> AbstractContextManager[Any]:
        return devices.autocast()

    @contextmanager
    def loaded(self, shape: tuple[int, ...]) -> Iterator[None]:
        """Under --medvram a hook fetches the UNet as it is called, and under --lowvram each block.

        The largest is fetched now, so that a batch is sized to the memory that it leaves.
        """
        fetchers = {
            module: hook
            for module in self.sd_model.model.modules()
            for hook in module._forward_pre_hooks.values()
            if getattr(hook, "__module__", "").endswith("modules.lowvram")
        }
        if fetchers:
            largest = max(fetchers, key=lambda module: sum(map(Tensor.numel, module.parameters())))
            fetchers[largest](largest, ())
        yield

    def forward(self, network: Any, x: Tensor, timesteps: Tensor, text: Encoded) -> Tensor:
        if network is not self.network:
            return super().forward(network, x, timesteps, text)
        # Through the host, whose wrappers move the model under --medvram and --lowvram.
        cond: dict[str, Any] = {"c_crossattn": [text["cond"]]}
        if "vector" in text:
            cond = {"crossattn": text["cond"], "vector": text["vector"]}
        with devices.without_autocast() if devices.unet_needs_upcast else self.precision():
            return self.sd_model.apply_model(
                x, timesteps, cond | {"c_concat": [self.blank_source(x)]}
            )

    def decode_one(self, latent: Tensor) -> Tensor:
        """The host tries again in fp32 if a half-precision VAE overflows."""
        return processing.decode_latent_batch(self.sd_model, latent, check_for_nans=True)[0][None]

    def is_current(self, sd_model: Any) -> bool:
        """Another checkpoint of the same shape is loaded into the very same modules."""
        return (
            sd_model is self.sd_model and sd_model.sd_checkpoint_info.filename == self._checkpoint
        )

    def begin_step(self, conditional_rows: int, size: tuple[int, int]) -> None:
        self._step, self._rows_done = (conditional_rows, size), 0

    @contextmanager
    def editing(self, hook: Hook) -> Iterator[None]:
        described = self.network.register_forward_pre_hook(self._describe, with_kwargs=True)
        try:
            with tapped(self.architecture, self.layers.__getitem__, hook, lambda: self._call):
                yield
        finally:
            described.remove()

    def _describe(self, _: Any, args: tuple[Any, ...], named: dict[str, Any]) -> None:
        """The timestep is read here, since what samplers call sigma is not always one."""
        x, timesteps = args[0], named["timesteps"] if "timesteps" in named else args[1]
        size, level = (x.shape[-2], x.shape[-1]), self.schedule.level_at(float(timesteps.max()))
        self._call = Call(size, level, self._chunks(len(x), size))

    def _chunks(self, rows: int, size: tuple[int, int]) -> tuple[Chunk, ...]:
        """A step's positive rows come first, however it is split into calls."""
        if self._step is None or self._step[1] != size:
            return (Chunk(conditional=True),)  # An extension's tiles: editing all is the safe side.
        positive = min(max(self._step[0] - self._rows_done, 0), rows)
        self._rows_done += rows
        return tuple(Chunk(row < positive) for row in range(0, rows, math.gcd(positive, rows)))


def _without_loras(network: Any) -> dict[str, Tensor]:
    """The host merges LoRAs into its weights, and keeps the originals beside them."""
    weights = dict(network.named_parameters())
    for path, module in network.named_modules():
        for name, kept in ("weight", "network_weights_backup"), ("bias", "network_bias_backup"):
            if isinstance(backup := getattr(module, kept, None), Tensor):
                weights[f"{path}.{name}"] = backup
    return weights
