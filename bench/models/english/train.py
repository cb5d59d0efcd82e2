"""Trains the English test model and its judge: `python run.py train english`."""

from __future__ import annotations

import argparse
import random
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional
from tqdm import trange

from concept_eraser.demo import judge as demo_judge
from concept_eraser.demo import weights as demo_weights
from concept_eraser.hosts.comfyui.boot import boot

from ...harness.server import ROOT, comfyui_path
from ..demo import train as demo
from . import features, judge, siglip, world
from .corpus import corpus
from .weights import PROJECTION, READS_TEXT, WEIGHTS

_CACHE = ROOT / ".runtime" / "english"
_CAPTIONS = 9000
_UNPROMPTED = 0.08
_PROJECTION_PACE = 0.1
"""The projection learns more slowly than the UNet, or it would learn the captions by heart."""


class _Text(nn.Module):
    """The corpus's scenes, and its encodings through a trainable projection."""

    def __init__(self, ids: Tensor, states: Tensor, means: Tensor) -> None:
        super().__init__()
        self.whitening, self.first, looks = features.features(ids, states, means)
        for some in states.split(250):
            some.copy_(some.float() @ self.whitening)
        self.states, self.words = states, (ids != siglip.PAD).sum(1).tolist()
        self.change = nn.Parameter(torch.zeros_like(self.first))
        self.scenes = [_scene(*each) for each in zip(means.tolist(), looks.tolist(), strict=True)]

    def projection(self, change: Tensor) -> Tensor:
        return self.first + _PROJECTION_PACE * change

    def forward(self, rows: Sequence[int]) -> Tensor:
        start = self.states[0, 0]
        text = torch.stack([siglip.spread(self.states[i], self.words[i], start) for i in rows])
        return functional.linear(text, self.projection(self.change).to(text))


def _scene(means: list[int], look: list[float]) -> world.Scene:
    named = [name for index, name in enumerate(world.CONCEPTS) if index in means]
    styles, objects = (
        tuple(n for n in named if n in kind) for kind in (world.STYLES, world.OBJECTS)
    )
    return world.Scene(styles, objects, tuple(look))


def train_model(steps: int, batch: int = 16) -> None:
    from concept_eraser.demo.model import to_latent

    from .denoiser import empty_denoiser

    rng, text = random.Random(0), _Text(**corpus(_CACHE, _CAPTIONS))
    silent = [i for i, scene in enumerate(text.scenes) if not scene.styles + scene.objects]
    denoiser = empty_denoiser(features.WIDTH)
    unet, sigmas = denoiser.diffusion_model, denoiser.model_sampling.sigmas
    unet.load_state_dict(_warm_start())
    # Naming the scene from the middle block teaches the attention to find the words early on.
    namer, middle = nn.Linear(96, len(judge.LABELS)), list[Tensor]()
    unet.middle_block[-1].register_forward_hook(lambda _, __, out: middle.append(out.mean((2, 3))))
    parts = nn.ModuleDict({"unet": unet, "text": text, "namer": namer}).requires_grad_(True)
    average = {name: value.detach().clone() for name, value in parts.state_dict().items()}
    optimiser, schedule = demo.make_optimiser(parts.parameters(), 1.5e-3, steps)

    for step in (progress := trange(steps, mininterval=20)):
        rows = rng.choices(range(1, len(text.scenes)), k=batch)
        scenes = [text.scenes[row] for row in rows]
        rows = [0 if rng.random() < _UNPROMPTED else row for row in rows]
        clean = to_latent(_rendered(scenes, rng) * 2 - 1) * demo_weights.LATENT_SCALE
        # The prompt decides the picture at high noise, so most of the training goes there.
        timestep = (torch.rand(batch) ** 0.55 * 1000).long().clamp_max(999)
        sigma = sigmas[timestep].view(-1, 1, 1, 1)
        noise, norm = torch.randn_like(clean), (1 + sigma**2).sqrt()
        context = text(rows)
        if step % 8 == 0:  # A long prompt arrives as several encoded chunks.
            context = torch.cat([context, text([row and rng.choice(silent) for row in rows])], 1)
        with torch.autocast("cpu", torch.bfloat16):
            options = {"optimized_attention_override": demo.in_full_precision}
            noisy = (clean + sigma * noise) / norm
            velocity = unet(noisy, timestep.float(), context=context, transformer_options=options)
        drawing = functional.mse_loss(velocity.float(), (noise - sigma * clean) / norm)
        prompted = torch.tensor(rows)[:, None] > 0
        naming = functional.binary_cross_entropy_with_logits(
            namer(middle.pop().float()), _labels(scenes), prompted.float()
        )
        demo.descend(drawing + 0.1 * naming, optimiser, schedule)
        for name, value in parts.state_dict().items():
            average[name].lerp_(value, max(0.008, 9 / (step + 10)))
        progress.set_postfix(drawing=drawing.item(), naming=naming.item(), refresh=False)
        if (steps - 1 - step) % 250 == 0:
            _save(average, text.projection(average["text.change"]) @ text.whitening)


def _warm_start() -> dict[str, Tensor]:
    return {
        name: torch.randn(len(weight), features.WIDTH) * 0.03
        if name.endswith(READS_TEXT)
        else weight
        for name, weight in demo_weights.unet_weights().items()
    }


def _save(average: dict[str, Tensor], projection: Tensor) -> None:
    unet = {n.removeprefix("unet."): w for n, w in average.items() if n.startswith("unet.")}
    stored: dict[str, Any] = unet | {PROJECTION: projection}
    save_file({name: weight.half().contiguous() for name, weight in stored.items()}, WEIGHTS)


def train_judge(steps: int, batch: int = 64) -> None:
    rng, network = random.Random(1), judge.network()
    *layers, _ = network.children()
    nn.Sequential(*layers).load_state_dict(load_file(demo_judge.WEIGHTS), strict=False)
    optimiser, schedule = demo.make_optimiser(network.parameters(), 8e-3, steps)
    for _ in trange(steps, mininterval=20):
        looks = torch.empty(batch, world.LOOK_WIDTH).uniform_(-1.5, 1.5).tolist()
        scenes = [replace(world.random_scene(rng), look=tuple(look)) for look in looks]
        pictures, labels = demo.degrade(_rendered(scenes, rng)), _labels(scenes)
        # A ruined picture shows nothing, not even a plain background.
        blotches = torch.rand(2, 3, *[rng.choice([4, 8, world.SIZE])] * 2)
        pictures[:2], labels[:2] = functional.interpolate(blotches, world.SIZE), 0
        loss = functional.binary_cross_entropy_with_logits(network(pictures), labels)
        demo.descend(loss, optimiser, schedule)
    save_file(network.state_dict(), judge.WEIGHTS)


def _rendered(scenes: Sequence[world.Scene], rng: random.Random) -> Tensor:
    pictures = np.stack([world.render(scene, rng) for scene in scenes])
    return torch.from_numpy(pictures).movedim(3, 1).contiguous()


def _labels(scenes: Sequence[world.Scene]) -> Tensor:
    return torch.tensor([judge.labels(scene) for scene in scenes], dtype=torch.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", nargs="?", choices=["model", "judge"], help="default: both")
    parser.add_argument("--steps", type=int, help="default: 1,000 for the judge, else 2,200")
    arguments = parser.parse_args()
    if arguments.what != "model":
        torch.manual_seed(0)
        train_judge(arguments.steps or 1000)
    if arguments.what != "judge":
        torch.manual_seed(0)
        boot(comfyui_path(), "--cpu", "--use-pytorch-cross-attention")
        train_model(arguments.steps or 2200)


if __name__ == "__main__":
    main()
