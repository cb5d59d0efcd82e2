"""Builds the English test model as an ordinary diffusers pipeline."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import diffusers
import torch
from torch import Tensor, nn

from concept_eraser.demo.pipeline import demo_pipeline
from concept_eraser.hosts.diffusers.names import unet_paths

from . import siglip
from .encoder import TextModel
from .tokenizer import Tokenizer
from .weights import unet_weights


class TextEncoder(nn.Module):
    """Answers as a CLIPTextModel does."""

    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self.text_model = TextModel(dtype)
        self.config = SimpleNamespace(hidden_size=siglip.WIDTH)
        self.dtype = torch.float32
        """Of its answers. The pipeline draws in this precision."""

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def forward(
        self, input_ids: Tensor, attention_mask: None = None, output_hidden_states: bool = False
    ) -> tuple[Any, ...]:
        after, layers = partial(self.text_model, input_ids.tolist()), len(self.text_model.blocks)
        last = self.text_model.final_layer_norm(after(layers)).to(self.dtype)
        return (last, last[:, -1], *([_HiddenStates(after, layers)] * output_hidden_states))


class _HiddenStates:
    """Clip skip reads one of them, so only that one is computed and remembered."""

    def __init__(self, after: Callable[[int], Tensor], layers: int) -> None:
        self._after, self._depths = after, range(layers + 1)

    def __getitem__(self, index: int) -> Tensor:
        return self._after(self._depths[index])


def english_pipeline(text_dtype: torch.dtype = torch.float32) -> Any:
    """It draws at 192 x 192 pixels, in 6 steps, at a guidance scale of 3.

    SigLIP is about twice as fast in bf16, on a CPU that has instructions for it.
    """
    demo = demo_pipeline()
    with torch.random.fork_rng(devices=[]):
        config = {name: value for name, value in demo.unet.config.items() if name[0] != "_"}
        unet = diffusers.UNet2DConditionModel(**config | {"cross_attention_dim": siglip.WIDTH})
        encoder = TextEncoder(text_dtype)
    paths, named = unet_paths(unet), ((n.rpartition("."), w) for n, w in unet_weights().items())
    unet.load_state_dict({f"{paths[module]}.{part}": w for (module, _, part), w in named})
    return diffusers.StableDiffusionPipeline(
        demo.vae, encoder.train(False), Tokenizer(), unet.train(False), demo.scheduler,
        safety_checker=None, feature_extractor=None, requires_safety_checker=False,
    )  # fmt: skip
