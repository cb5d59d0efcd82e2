"""Builds the demo model as an ordinary diffusers pipeline, with no download."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

import diffusers
import torch
import transformers

from ..hosts.diffusers.names import unet_paths
from .vocabulary import write_vocabulary
from .weights import CLIP, LATENT_SCALE, TEXT_WIDTH, text_weights, unet_weights

_SHRINK = 100.0
"""The decoder begins with a tanh, which is straight for latents divided by this."""


def demo_pipeline() -> Any:
    """It draws at 192 x 192 pixels, and does best at a guidance scale of 3."""
    scheduler = diffusers.EulerDiscreteScheduler(
        beta_start=0.00085, beta_end=0.012, beta_schedule="scaled_linear", steps_offset=1,
        prediction_type="v_prediction", timestep_spacing="trailing",
    )  # fmt: skip
    with torch.random.fork_rng(devices=[]):
        return diffusers.StableDiffusionPipeline(
            _magnifier(), _text_encoder(), clip_tokenizer(), _unet(), scheduler,
            safety_checker=None, feature_extractor=None, requires_safety_checker=False,
        )  # fmt: skip


def clip_tokenizer() -> Any:
    with tempfile.TemporaryDirectory() as folder:
        write_vocabulary(Path(folder))
        return transformers.CLIPTokenizer.from_pretrained(folder, model_max_length=77)


def _unet() -> Any:
    unet = diffusers.UNet2DConditionModel(
        sample_size=24, block_out_channels=(32, 64, 96), layers_per_block=1,
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D", "CrossAttnDownBlock2D"),
        up_block_types=("CrossAttnUpBlock2D", "CrossAttnUpBlock2D", "UpBlock2D"),
        cross_attention_dim=TEXT_WIDTH, attention_head_dim=4, use_linear_projection=True,
    )  # fmt: skip
    paths, named = unet_paths(unet), ((n.rpartition("."), w) for n, w in unet_weights().items())
    unet.load_state_dict({f"{paths[module]}.{part}": w for (module, _, part), w in named})
    return unet.train(False)


def _text_encoder() -> Any:
    encoder = transformers.CLIPTextModel(transformers.CLIPTextConfig(**CLIP))
    # transformers 5 leaves out the prefix.
    stored = {name.removeprefix("text_model."): w for name, w in text_weights().items()}
    encoder.load_state_dict(
        {n: stored[n.removeprefix("text_model.")] for n in encoder.state_dict()}
    )
    return encoder.train(False)


@torch.no_grad()
def _magnifier() -> Any:
    """A stock autoencoder, with weights that only enlarge the picture and shrink it."""
    narrow, single = (4, 4, 4, 4), (1, 1, 1, 1)
    vae = diffusers.AutoencoderTiny(
        encoder_block_out_channels=narrow, decoder_block_out_channels=narrow,
        num_encoder_blocks=single, num_decoder_blocks=single, scaling_factor=_SHRINK,
    )  # fmt: skip
    for weight in vae.parameters():
        weight.zero_()
    encoder, decoder = _convolutions(vae.encoder), _convolutions(vae.decoder)
    for layer in [*encoder, *decoder]:
        identity = torch.eye(*layer.weight.shape[:2])
        if layer.stride == (1, 1):
            layer.weight[:, :, 1, 1] = identity
        else:
            layer.weight[:, :, 1:, 1:] = identity[..., None, None] / 4
    gain = _SHRINK / LATENT_SCALE / 2  # Inside, pictures are in 0..1.
    encoder[0].weight[3, :, 1, 1] = 1 / 3
    encoder[-1].weight /= gain
    encoder[-1].bias -= 0.5 / gain
    decoder[0].weight *= gain
    decoder[0].bias += 0.5
    return vae.train(False)


def _convolutions(half: Any) -> list[Any]:
    return [layer for layer in half.layers if isinstance(layer, torch.nn.Conv2d)]
