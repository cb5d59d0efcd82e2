"""Full-size SD1.5 with random weights, through the stock checkpoint loader, Fit and Apply.

It shows plumbing, memory and file size. Random weights draw nothing, so it cannot show erasure.
"""

from __future__ import annotations

import argparse
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import psutil
import torch
from safetensors.torch import load, save_file

from concept_eraser.hosts.comfyui.boot import boot

from ..harness.graph import Graph, Studio
from ..harness.server import ROOT, Server, comfyui_path

_NAME = "random-sd15.safetensors"
_UNET = {
    "image_size": 32,
    "in_channels": 4,
    "out_channels": 4,
    "use_spatial_transformer": True,
    "legacy": False,
    "model_channels": 320,
    "channel_mult": [1, 2, 4, 4],
    "num_res_blocks": [2, 2, 2, 2],
    "transformer_depth": [1] * 6 + [0, 0],
    "transformer_depth_middle": 1,
    "transformer_depth_output": [1] * 9 + [0] * 3,
    "context_dim": 768,
    "use_linear_in_transformer": False,
}
_POOL = "Claude Monet, Rembrandt, Frida Kahlo, Andy Warhol"


def random_unet() -> Any:
    """ComfyUI must have been imported."""
    unet = _blank_unet()
    unet.load_state_dict(_random_weights(unet), assign=True)
    return unet


def random_model() -> Any:
    """A MODEL in half precision, which a CPU converts as it computes."""
    import comfy.model_management as memory
    import comfy.model_patcher

    device = memory.get_torch_device()
    model = _blank_model(memory.unet_manual_cast(torch.float16, device))
    model.diffusion_model.load_state_dict(_random_weights(model.diffusion_model), assign=True)
    return comfy.model_patcher.ModelPatcher(model, device, torch.device("cpu"))


def _blank_unet() -> Any:
    return _blank_model(None).diffusion_model


def _blank_model(computes_in: torch.dtype | None) -> Any:
    import comfy.supported_models

    config = comfy.supported_models.SD15(_UNET)
    config.set_inference_dtype(torch.float16, computes_in)
    return config.get_model({}, device=torch.device("meta"))


def _random_weights(network: Any) -> dict[str, torch.Tensor]:
    weights = {}
    for name, blank in network.state_dict().items():
        if blank.ndim > 1:
            weight = torch.randn(blank.shape) / blank[0].numel() ** 0.5
        else:
            weight = torch.full(blank.shape, 0.0 if name.endswith("bias") else 1.0)
        weights[name] = weight.half()
    return weights


def write_checkpoint(path: Path) -> None:
    """A UNet and text encoder under the names of a real checkpoint. It needs no VAE."""
    boot(comfyui_path())
    import comfy.sd1_clip

    unet = _blank_unet()
    text = comfy.sd1_clip.SDClipModel(device="meta").transformer.text_model
    parts = {"model.diffusion_model.": unet, "cond_stage_model.transformer.text_model.": text}
    torch.manual_seed(0)
    weights: dict[str, torch.Tensor] = {}
    for prefix, network in parts.items():
        weights |= {prefix + name: weight for name, weight in _random_weights(network).items()}
    save_file(weights, path)


def measured(server: Server, graph: Graph) -> tuple[dict[str, Any], float, float]:
    """A prompt's outputs, its seconds, and the server's peak resident memory in GB."""
    process, peak, started = psutil.Process(server.process.pid), 0, time.monotonic()
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(server.run, graph)
        while not job.done():
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
    return job.result(), time.monotonic() - started, peak / 1e9


def fit(
    server: Server, label: str, kind: str = "style", method: str = "gloce", **settings: Any
) -> None:
    graph = Studio("CheckpointLoaderSimple", ckpt_name=_NAME)
    chosen = {"steps": 4, "pictures": 1, "pool": _POOL} | settings
    node = graph.fit("Van Gogh", kind, chosen, method=method, latent=graph.latent(128, 128))
    outputs, seconds, peak = measured(server, graph)
    cost = outputs[node.id]["report"][0].split(f"by {method}: ")[1].split()[0]
    if replay := re.search(r"Replays took \S+ s", outputs[node.id]["report"][0]):
        label += f" ({replay[0].lower()})"
    print(f"| {label} | {cost} | {seconds:.0f} | {peak:.2f} |", flush=True)


def sampled(server: Server, eraser: str | None) -> torch.Tensor:
    graph = Studio("CheckpointLoaderSimple", ckpt_name=_NAME)
    model = graph.apply(eraser) if eraser else graph.model
    prompt = "An image in the style of Van Gogh"
    inputs = graph.sampling(model, prompt, steps=4, latent_image=graph.latent(128, 128))
    latent = graph.add("KSampler", denoise=1.0, **inputs)
    node = graph.add("SaveLatent", samples=latent, filename_prefix="sd15")
    (file,) = server.run(graph)[node.id]["latents"]
    return load((server.base / "output" / file["filename"]).read_bytes())["latent_tensor"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", type=Path, help="only write the checkpoint, to this path")
    if path := parser.parse_args().write:
        return write_checkpoint(path)

    with tempfile.TemporaryDirectory() as folder:
        checkpoint = Path(folder, "models", "checkpoints", _NAME)
        checkpoint.parent.mkdir(parents=True)
        subprocess.run(
            [sys.executable, "-m", "bench.experiments.sd15", "--write", checkpoint],
            cwd=ROOT,
            check=True,
        )
        with Server(Path(folder)) as server:
            plain = sampled(server, None)
            print("| Fit at 128 px | Rows | Seconds | Peak memory (GB) |\n|---|---|---|---|")
            fit(server, "Style, 4 steps, 1 picture")
            fit(server, "Style, 16 steps, 1 picture", steps=16)
            fit(server, "Style, 4 steps, 8 pictures", pictures=8)
            fit(server, "Person, 4 steps, 1 picture", "person")
            fit(server, "Style, paired", method="paired", steps=0, pictures=0)
            erased = sampled(server, "van-gogh.sd15.safetensors")
            server.stop()
            server.start()
            fit(server, "The first again, after a restart (loading included)")
            for file in sorted(server.erasers.glob("*.safetensors")):
                print(f"{file.name}: {file.stat().st_size / 1e6:.2f} MB")
    change = float((erased - plain).norm() / plain.norm())
    print(f"Apply changed the sampled latent by {change:.1%} of its norm.")
    if not 0 < change < float("inf"):
        sys.exit("Apply should have given another, finite latent.")


if __name__ == "__main__":
    main()
