"""What looking at a clean picture adds to it, with 1,000 concepts, on a full-size SDXL.

The denoiser and the VAE have random weights. So has the image model, which costs the same as the
real one and needs no download.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import psutil
import torch
import transformers

from concept_eraser.hosts.comfyui.boot import boot

from ..harness.server import comfyui_path

boot(comfyui_path())

import comfy.model_management as memory
import comfy.model_patcher
import comfy.sd
import comfy.supported_models
import nodes
from comfy.ldm.models.autoencoder import AutoencoderKL

from concept_eraser.concepts.lists import Concept
from concept_eraser.edits.gated.eraser import Eraser
from concept_eraser.hosts.comfyui.looking import Looked, watched
from concept_eraser.hosts.comfyui.running import Running, running_as
from concept_eraser.looks import features, siglip
from concept_eraser.looks.image_model import ImageModel
from concept_eraser.looks.look import DRAWN, Look
from concept_eraser.looks.lookout import Lookout
from concept_eraser.models.families import ANY_MODEL

from ..models.tiny.unets import UNET, fill

_SDXL = UNET | {
    "model_channels": 320, "channel_mult": [1, 2, 4], "num_res_blocks": [2, 2, 2],
    "transformer_depth": [0, 0, 2, 2, 10, 10], "transformer_depth_middle": 10,
    "transformer_depth_output": [0, 0, 0, 2, 2, 2, 10, 10, 10], "context_dim": 2048,
    "use_linear_in_transformer": True, "num_classes": "sequential", "adm_in_channels": 2816,
}  # fmt: skip
_VAE = {
    "double_z": True, "z_channels": 4, "resolution": 256, "in_channels": 3, "out_ch": 3, "ch": 128,
    "ch_mult": [1, 2, 4, 4], "num_res_blocks": 2, "attn_resolutions": [], "dropout": 0.0,
}  # fmt: skip


class _RandomImageModel(ImageModel):
    def __init__(self) -> None:
        pass

    def _weights(self, network: str) -> siglip.Weights:
        own = transformers.SiglipVisionModel(transformers.SiglipVisionConfig()).state_dict()
        return {name.removeprefix(network): weight for name, weight in own.items()}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python run.py bench look_cost", description=__doc__)
    parser.add_argument("--concepts", type=int, default=1_000)
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--pixels", type=int, default=1_024)
    options, heard = parser.parse_args(), list[Looked]()
    model, vae, seeds = _denoiser(), _vae(), iter(range(10**6))
    text = [[torch.randn(1, 77, 2048), {"pooled_output": torch.randn(1, 1280)}]]

    @torch.inference_mode()
    def draw(own: Any, steps: int = options.steps, side: int = options.pixels // 8) -> None:
        latent = {"samples": torch.zeros(1, 4, side, side)}
        how = steps, 7.0, "euler", "simple", text, text, latent
        with running_as(Running("sampler", vae)):
            vae.decode(nodes.common_ksampler(own, next(seeds), *how)[0]["samples"])

    draw(model, steps=1, side=options.pixels // 8 if torch.cuda.is_available() else 8)
    before, concepts = _memory(), list(map(_concept, range(options.concepts)))
    looking, spent, decodes = (
        watched(model, concepts, "", heard.append),
        list[float](),
        list[None](),
    )
    vae.first_stage_model.decoder.register_forward_hook(lambda *_: decodes.append(None))
    with patch("concept_eraser.files.lookouts.image_model", lambda *_: _RandomImageModel()):
        draw(looking, steps=1, side=8)  # It loads the image model, and stacks the looks.
    ram = _memory()[0] - before[0]
    decodes.clear()
    with patch.object(Lookout, "see", _timed(Lookout.see, spent)):
        whole = _seconds(lambda: draw(looking))
    assert [one.seen[0].status for one in heard] == ["clear"] * 2, "It did not look."
    print(f"On {memory.get_torch_device_name(memory.get_torch_device())}:")
    print(f"A picture takes {whole:.2f} s, with {len(decodes)} pass through the VAE.")
    print(f"Looking takes {sum(spent):.2f} s of that, which is {sum(spent) / whole:.2%}.")
    print(f"It adds {ram:.0f} MB of RAM, and {_memory()[1] - before[1]:.0f} MB to a GPU's peak.")


def _timed(work: Callable[..., Any], spent: list[float]) -> Callable[..., Any]:
    def timed(*arguments: Any, **options: Any) -> Any:
        started, result = time.perf_counter(), work(*arguments, **options)
        spent.append(time.perf_counter() - started)
        return result

    return timed


def _denoiser() -> Any:
    device, config = memory.get_torch_device(), comfy.supported_models.SDXL(_SDXL)
    config.set_inference_dtype(torch.float16, memory.unet_manual_cast(torch.float16, device))
    network = config.get_model({}, device=device)
    with torch.no_grad():
        for weight in network.parameters():
            weight.normal_(std=weight[0].numel() ** -0.5) if weight.ndim > 1 else weight.fill_(0.1)
    return comfy.model_patcher.ModelPatcher(network, device, torch.device("cpu"))


def _vae() -> Any:
    fill(network := AutoencoderKL(ddconfig=_VAE, embed_dim=4), 0)
    return comfy.sd.VAE(network.state_dict())


def _concept(number: int) -> Eraser:
    look = Look(torch.randn(features.WIDTH).half(), 1e3, 1e3, 1e3, 0.0, DRAWN, 1, 1)
    return Eraser(Concept((f"Concept {number}",)), "style", "make", ANY_MODEL, {}, look=look)


def _seconds(work: Callable[[], None]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _memory() -> tuple[float, float]:
    on_gpu = torch.cuda.max_memory_allocated() if torch.cuda.is_available() else 0
    return psutil.Process().memory_info().rss / 1e6, on_gpu / 1e6


if __name__ == "__main__":
    main()
