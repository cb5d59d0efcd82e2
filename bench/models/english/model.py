"""Builds the English test model from ComfyUI's own classes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import comfy.model_management
import comfy.model_patcher
import comfy.sd
import comfy.sd1_clip
import comfy.supported_models_base
import torch
from torch import Tensor, nn

from concept_eraser.demo import model as demo

from . import siglip
from .denoiser import empty_denoiser
from .encoder import TextModel
from .tokenizer import Tokenizer
from .weights import unet_weights


class _Transformer(nn.Module):
    def __init__(self, _config: Any, dtype: torch.dtype, *_: Any) -> None:
        super().__init__()
        self.text_model = TextModel(dtype)
        self.num_layers = len(self.text_model.blocks)


class _Encoder(comfy.sd1_clip.SDClipModel):
    """Prompt weights, chunks and clip skip are the host's. It takes no learned embeddings."""

    def __init__(self, **options: Any) -> None:
        super().__init__(model_class=_Transformer, **options)

    def forward(self, tokens: Sequence[Sequence[int]]) -> tuple[Tensor, Tensor]:
        text_model = self.transformer.text_model
        last = (-1 if self.layer == "last" else self.layer_idx) % self.num_layers
        states = text_model.final_layer_norm(text_model(tokens, last + 1)).float()
        return states, states[:, -1].clone()


def load(
    dtype: torch.dtype = torch.float32, text_dtype: torch.dtype = torch.float32
) -> tuple[Any, Any, Any]:
    """ComfyUI's MODEL, CLIP and VAE. They draw at 192 x 192 pixels, in 6 steps, at a CFG of 3."""
    denoiser = empty_denoiser(siglip.WIDTH, dtype)
    denoiser.diffusion_model.load_state_dict(unet_weights())
    model = comfy.model_patcher.ModelPatcher(
        denoiser,
        comfy.model_management.get_torch_device(),
        comfy.model_management.unet_offload_device(),
    )

    tokenizer = partial(comfy.sd1_clip.SDTokenizer, tokenizer_class=Tokenizer)
    target = comfy.supported_models_base.ClipTarget(
        partial(comfy.sd1_clip.SD1Tokenizer, tokenizer=tokenizer),
        partial(comfy.sd1_clip.SD1ClipModel, clip_model=_Encoder),
    )
    return model, comfy.sd.CLIP(target, model_options={"dtype": text_dtype}), demo.magnifier()
