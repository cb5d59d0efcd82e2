"""Builds the small Flux from ComfyUI's own classes. Like Chroma, it takes no pooled vector."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import comfy.latent_formats
import comfy.ldm.flux.model
import comfy.model_management
import comfy.model_patcher
import comfy.sd
import comfy.sd1_clip
import comfy.supported_models
import comfy.supported_models_base
import comfy.text_encoders.flux
import comfy.text_encoders.sd3_clip
import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor

WEIGHTS = Path(__file__).with_name("model.safetensors")
TEXT_LENGTH = 32

_VOCABULARY = 32128
_T5 = {"d_model": 64, "d_ff": 128, "d_kv": 32, "num_heads": 2, "num_layers": 2}
NETWORK = {
    "image_model": "flux", "in_channels": 3, "out_channels": 3, "patch_size": 4,
    "vec_in_dim": None, "context_in_dim": _T5["d_model"], "hidden_size": 128, "mlp_ratio": 2.0,
    "num_heads": 4, "depth": 3, "depth_single_blocks": 2, "axes_dim": [4, 14, 14], "theta": 100,
    "qkv_bias": True, "guidance_embed": False,
}  # fmt: skip


class _Pixels(comfy.latent_formats.LatentFormat):
    """The latent is the picture itself, in -1..1."""

    latent_channels = 3
    latent_rgb_factors = torch.eye(3).tolist()


class _Config(comfy.supported_models.FluxSchnell):
    latent_format = _Pixels
    sampling_settings = {"multiplier": 1.0, "shift": 3.0}  # noqa: RUF012


class _Tokenizer(comfy.sd1_clip.SD1Tokenizer):
    def __init__(self, **_: Any) -> None:
        length = {"t5xxl_min_length": TEXT_LENGTH}
        super().__init__(None, length, "t5xxl", comfy.text_encoders.flux.T5XXLTokenizer, "t5xxl")


class _Encoder(comfy.sd1_clip.SD1ClipModel):
    def __init__(self, **options: Any) -> None:
        super().__init__(
            name="t5xxl", clip_model=comfy.text_encoders.sd3_clip.T5XXLModel, **options
        )


def untrained_tokens() -> Tensor:
    """Embeddings of all words before training. RandomState's stream never changes."""
    table = np.random.RandomState(0).standard_normal((_VOCABULARY, _T5["d_model"]))
    return torch.from_numpy(table * 0.3).float()


def empty_denoiser() -> Any:
    newer = "txt_ids_dims" in comfy.ldm.flux.model.FluxParams.__annotations__
    config = _Config(NETWORK | ({"txt_ids_dims": []} if newer else {}))
    config.set_inference_dtype(torch.float32, None)
    return config.get_model({}, device=torch.device("cpu"))


def empty_clip() -> Any:
    target = comfy.supported_models_base.ClipTarget(_Tokenizer, _Encoder)
    return comfy.sd.CLIP(target, model_options={"t5xxl_model_config": _T5, "dtype": torch.float32})


def load() -> tuple[Any, Any]:
    """The trained model as ComfyUI's MODEL and CLIP."""
    stored = load_file(WEIGHTS)

    def part(prefix: str) -> dict[str, Tensor]:
        return {k[len(prefix) :]: v.float() for k, v in stored.items() if k.startswith(prefix)}

    denoiser, clip, table = empty_denoiser(), empty_clip(), untrained_tokens()
    weights = denoiser.model_config.process_unet_state_dict(part("network."))
    denoiser.diffusion_model.load_state_dict(weights)
    table[stored["ids"]] = stored["rows"].float()
    text = part("encoder.")
    clip.cond_stage_model.t5xxl.transformer.encoder.load_state_dict(text)
    clip.cond_stage_model.t5xxl.transformer.shared.load_state_dict({"weight": table})
    memory = comfy.model_management
    devices = memory.get_torch_device(), memory.unet_offload_device()
    return comfy.model_patcher.ModelPatcher(denoiser, *devices), clip
