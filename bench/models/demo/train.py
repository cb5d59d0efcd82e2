"""Trains the demo model and its judge: `python run.py train model` or `train judge`."""

from __future__ import annotations

import argparse
import math
import random
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional
from tqdm import trange

from concept_eraser.demo import judge, weights, world
from concept_eraser.hosts.comfyui.boot import boot

from ...harness.server import comfyui_path
from . import captions

_START, _END, _LENGTH = 49406, 49407, 77


class _TextEncoder(nn.Module):
    """The host's CLIP, with only the embedding rows of the world's words made trainable."""

    def __init__(self, clip: Any, table: Tensor, rng: random.Random) -> None:
        super().__init__()
        self.rng, self.table = rng, table
        self.transformer = clip.cond_stage_model.clip_l.transformer
        del self.transformer.text_model.embeddings.token_embedding
        tokenizer = clip.tokenizer.clip_l.tokenizer
        self.word_ids = cache(lambda word: tokenizer(word)["input_ids"][1:-1])

        texts = (captions.caption(world.random_scene(rng), rng) for _ in range(20_000))
        words = {word for text in texts for word in text.split()} - {captions.UNKNOWN_WORD}
        self.ids = torch.tensor(sorted({_START, _END}.union(*map(self.word_ids, words))))
        self.rows = nn.Parameter(table[self.ids])
        self.row_of = torch.full((len(table),), -1)
        self.row_of[self.ids] = torch.arange(len(self.ids))

    def forward(self, texts: Sequence[str]) -> Tensor:
        ids = torch.tensor([self._tokenize(text) for text in texts])
        row = self.row_of[ids]
        trained = functional.embedding(row.clamp_min(0), self.rows)
        embeds = torch.where(row[..., None] >= 0, trained, self.table[ids])
        # The host's CLIP adds residuals in place, which would overwrite what backward needs.
        with torch.autograd.graph.saved_tensors_hooks(lambda t: t.detach().clone(), lambda t: t):
            return self.transformer.text_model(ids, embeds=embeds)[0]

    def _tokenize(self, text: str) -> list[int]:
        ids = [_START]
        for word in text.split():
            if word.startswith(captions.UNKNOWN_WORD):
                ids.append(self.rng.randrange(1000, _START))
            else:
                ids += self.word_ids(word)
        return (ids[: _LENGTH - 1] + [_END] * _LENGTH)[:_LENGTH]


def train_model(steps: int, batch: int = 32) -> None:
    from concept_eraser.demo import model

    rng = random.Random(0)
    denoiser = model.empty_denoiser()
    unet, sampling = denoiser.diffusion_model, denoiser.model_sampling
    text = _TextEncoder(model.empty_clip(), weights.untrained_tokens(), rng)
    _initialise(unet)
    _initialise(text.transformer)
    both = nn.ModuleDict({"unet": unet, "text": text}).requires_grad_(True)
    average = {name: value.detach().clone() for name, value in both.state_dict().items()}
    optimiser, schedule = make_optimiser(both.parameters(), 1.5e-3, steps)

    for step in (progress := trange(steps, mininterval=20)):
        scenes = [world.random_scene(rng) for _ in range(batch)]
        clean = model.to_latent(rendered(scenes, rng) * 2 - 1) * model.DemoLatent.scale_factor
        # The prompt decides the picture at high noise, so most of the training goes there.
        timestep = (torch.rand(batch) ** 0.7 * 1000).long().clamp_max(999)
        sigma = sampling.sigmas[timestep].view(-1, 1, 1, 1)
        noise, norm = torch.randn_like(clean), (1 + sigma**2).sqrt()
        context = text([captions.caption(scene, rng) for scene in scenes])
        if step % 10 == 0:  # A long prompt arrives as several encoded chunks.
            filler = text([", ".join(rng.choices(captions.QUALITY_TAGS, k=rng.randint(1, 30)))])
            context = torch.cat([context, filler.expand_as(context)], dim=1)
        with torch.autocast("cpu", torch.bfloat16):
            options = {"optimized_attention_override": in_full_precision}
            noisy = (clean + sigma * noise) / norm
            velocity = unet(noisy, timestep.float(), context=context, transformer_options=options)
        loss = functional.mse_loss(velocity.float(), (noise - sigma * clean) / norm)
        descend(loss, optimiser, schedule)
        for name, value in both.state_dict().items():
            average[name].lerp_(value, max(0.005, 9 / (step + 10)))
        progress.set_postfix(loss=f"{loss.item():.4f}", refresh=False)

    names = {"text.rows": "tokens.rows"}
    stored = {
        names.get(name, name.replace("text.transformer.", "text.")): value.half().contiguous()
        for name, value in average.items()
    }
    save_file(stored | {"tokens.ids": text.ids}, weights.WEIGHTS)


def train_judge(steps: int, batch: int = 64) -> None:
    rng = random.Random(1)
    network = judge.network()
    optimiser, schedule = make_optimiser(network.parameters(), 4e-3, steps)
    for _ in trange(steps, mininterval=20):
        scenes = [world.random_scene(rng) for _ in range(batch)]
        pictures = degrade(rendered(scenes, rng))
        labels = torch.tensor([judge.labels(scene) for scene in scenes], dtype=torch.float32)
        # A ruined picture shows nothing, not even a plain background.
        blotches = torch.rand(2, 3, *[rng.choice([4, 8, world.SIZE])] * 2)
        pictures[:2], labels[:2] = functional.interpolate(blotches, world.SIZE), 0
        loss = functional.binary_cross_entropy_with_logits(network(pictures), labels)
        descend(loss, optimiser, schedule)
    save_file(network.state_dict(), judge.WEIGHTS)


def in_full_precision(
    attention: Any, q: Tensor, k: Tensor, v: Tensor, *rest: Any, **kw: Any
) -> Any:
    """On a CPU, attention is several times slower in bf16 than in fp32."""
    with torch.autocast("cpu", enabled=False):
        return attention(q.float(), k.float(), v.float(), *rest, **kw)


def rendered(scenes: Sequence[world.Scene], rng: random.Random) -> Tensor:
    return (
        torch.from_numpy(np.stack([world.render(scene, rng) for scene in scenes]))
        .movedim(3, 1)
        .contiguous()
    )


def degrade(pictures: Tensor) -> Tensor:
    """Blur, fade, tint and noise, so that the judge still knows a concept that is drawn badly."""

    def amount(low: float, high: float, channels: int = 1) -> Tensor:
        return torch.empty(len(pictures), channels, 1, 1).uniform_(low, high)

    blurred = functional.avg_pool2d(pictures, 3, 1, 1, count_include_pad=False)
    pictures = pictures.lerp(blurred, amount(0, 0.6))
    pictures = pictures.lerp(pictures.mean(1, keepdim=True), amount(-0.2, 0.4))
    pictures = (pictures - 0.5) * amount(0.7, 1.2) + 0.5 + amount(-0.06, 0.06, channels=3)
    return (pictures + amount(0, 0.1) * torch.randn_like(pictures)).clamp(0, 1)


@torch.no_grad()
def _initialise(network: nn.Module) -> None:
    """The host's layers start as uninitialised memory."""
    for name, parameter in network.named_parameters():
        if name.endswith(("bias", "out_layers.3.weight", "out.2.weight")):
            parameter.zero_()
        elif parameter.ndim == 1:
            parameter.fill_(1)
        else:
            parameter.normal_(std=0.6 * parameter[0].numel() ** -0.5)


def make_optimiser(parameters: Iterable[Tensor], rate: float, steps: int) -> tuple[Any, Any]:
    optimiser = torch.optim.AdamW(parameters, rate, (0.9, 0.99), weight_decay=0.01, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser,
        lambda step: min(1, (step + 1) / 100) * (0.52 + 0.48 * math.cos(math.pi * step / steps)),
    )
    return optimiser, schedule


def descend(loss: Tensor, optimiser: Any, schedule: Any) -> None:
    optimiser.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(optimiser.param_groups[0]["params"], 1.0)
    optimiser.step()
    schedule.step()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["model", "judge"])
    parser.add_argument("--steps", type=int, help="default: as many as the shipped file had")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    if arguments.what == "judge":
        train_judge(arguments.steps or 3000)
    else:
        boot(comfyui_path(), "--cpu", "--use-pytorch-cross-attention")
        train_model(arguments.steps or 4500)


if __name__ == "__main__":
    main()
