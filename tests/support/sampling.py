"""Sampling in process, through the function behind ComfyUI's KSampler."""

import nodes
import torch
from comfy.weight_adapter import LoRAAdapter

from concept_eraser.concepts.settings import Settings
from concept_eraser.demo import judge
from concept_eraser.fitting.driver import fit_erasers
from concept_eraser.hosts.comfyui.host import ComfyHost

QUICK = {"steps": 3, "pictures": 1, "pool": "north, south, east, west, up, down"}
"""Settings for tests of plumbing, where the eraser need not be good."""
SMALLER = (16, 16)
"""The demo model still draws well at this size, for under half the work."""


def encode(clip, prompt):
    return clip.encode_from_tokens_scheduled(clip.tokenize(prompt))


def empty(size=(24, 24), batch=1):
    return {"samples": torch.zeros(batch, 4, *size)}


@torch.inference_mode()
def sample(
    model, clip, prompt="a box", negative="", size=(24, 24), batch=1,
    seed=7, steps=8, cfg=3.0, sampler="euler", latent=None, **options,
):  # fmt: skip
    positive = encode(clip, prompt) if isinstance(prompt, str) else prompt
    (result,) = nodes.common_ksampler(
        *(model, seed, steps, cfg, sampler, "simple"),
        *(positive, encode(clip, negative), latent or empty(size, batch)),
        **options,
    )
    return result["samples"]


def count_showing(concept, latents):
    """How many of the demo model's pictures the judge finds a concept in."""
    return sum(concept in seen for seen in judge.recognise((latents[:, :3].clamp(-1, 1) + 1) / 2))


def quick_fit(model, clip, library, concepts="Ada Lune", kind="style", settings=None, **options):
    chosen = Settings(**QUICK | (settings or {}))
    options = {"settings": chosen, "size": (8, 8), "method": "gloce"} | options
    return fit_erasers(ComfyHost(model, clip), library, concepts, kind, **options)


def in_two_tiles(apply_model, call):
    halves = call["input"].chunk(2, dim=3)
    return torch.cat([apply_model(x, call["timestep"], **call["c"]) for x in halves], dim=3)


def with_lora(patcher, part="attn2.to_v.weight", strength=1.0):
    """A clone with a random low-rank patch on every weight whose name ends so."""
    generator, patches = torch.Generator().manual_seed(1), {}
    for name, weight in patcher.model.state_dict().items():
        if name.endswith(part):
            up = torch.randn(weight.shape[0], 2, generator=generator) * 0.05
            down = torch.randn(2, weight.shape[1], generator=generator) * 0.05
            patches[name] = LoRAAdapter(set(), (up, down, None, None, None, None))
    clone = patcher.clone()
    assert clone.add_patches(patches, strength)
    return clone
