"""Trains the small Flux: `python run.py train flux`."""

from __future__ import annotations

import argparse
import os
import random
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional
from tqdm import trange

from concept_eraser.demo import world
from concept_eraser.hosts.comfyui.boot import boot

from ..demo import captions
from ..demo.train import descend, make_optimiser, rendered

_END, _PAD, _WORDS = 1, 0, 32000
_BATCH = 32
_SHIFT = 3.0


class _Both(nn.Module):
    """The Flux and its T5, with only the embedding rows of the world's words made trainable."""

    def __init__(self, rng: random.Random) -> None:
        from . import model

        super().__init__()
        clip, self.rng, self.length = model.empty_clip(), rng, model.TEXT_LENGTH
        self.network = model.empty_denoiser().diffusion_model
        self.encoder = clip.cond_stage_model.t5xxl.transformer.encoder
        self._initialise()
        tokenizer = clip.tokenizer.t5xxl.tokenizer
        self.word_ids = cache(lambda word: tokenizer(word)["input_ids"][:-1])
        texts = (captions.caption(world.random_scene(rng), rng) for _ in range(20_000))
        words = {w for text in texts for w in text.split() if captions.UNKNOWN_WORD not in w}
        self.ids = torch.tensor(sorted({_END, _PAD}.union(*map(self.word_ids, words))))
        self.table = model.untrained_tokens()
        self.rows = nn.Parameter(self.table[self.ids])
        self.row_of = torch.full((len(self.table),), -1)
        self.row_of[self.ids] = torch.arange(len(self.ids))

    def forward(self, noisy: Tensor, sigma: Tensor, ids: Tensor) -> Tensor:
        row = self.row_of[ids]
        trained = functional.embedding(row.clamp_min(0), self.rows)
        embeds = torch.where(row[..., None] >= 0, trained, self.table[ids])
        # The host adds residuals in place, which would overwrite what backward needs.
        with torch.autograd.graph.saved_tensors_hooks(lambda t: t.detach().clone(), lambda t: t):
            return self.network(noisy, sigma, self.encoder(embeds)[0], transformer_options={})

    def batches(self) -> Iterator[tuple[list[world.Scene], Tensor]]:
        """Long captions wait for a batch of their own, so that the others are padded as in use."""
        waiting: dict[bool, list[tuple[world.Scene, list[int]]]] = {False: [], True: []}
        while True:
            scene = world.random_scene(self.rng)
            words = captions.caption(scene, self.rng).split()
            ids = [*(token for word in words for token in self._tokens(word)), _END]
            (batch := waiting[len(ids) > self.length]).append((scene, ids))
            if len(batch) == _BATCH:
                length = max(self.length, *(len(ids) for _, ids in batch))
                padded = [ids + [_PAD] * (length - len(ids)) for _, ids in batch]
                yield [scene for scene, _ in batch], torch.tensor(padded)
                batch.clear()

    def _tokens(self, word: str) -> list[int]:
        if not word.startswith(captions.UNKNOWN_WORD):
            return self.word_ids(word)
        return [self.rng.randrange(3, _WORDS) for _ in range(self.rng.randint(1, 2))]

    @torch.no_grad()
    def _initialise(self) -> None:
        """The host's layers start as uninitialised memory."""
        for name, parameter in self.named_parameters():
            if name.endswith(("bias", "lin.weight", "adaLN_modulation.1.weight")):
                parameter.zero_()
            elif parameter.ndim == 1:
                parameter.fill_(1)
            else:  # T5 does not scale its attention scores.
                gain = 0.15 if name.endswith("SelfAttention.q.weight") else 0.8
                parameter.normal_(std=gain * parameter.shape[1] ** -0.5)
        for name, parameter in self.named_parameters():
            if name.endswith("lin.bias"):  # Shift, scale and gate: the gates start ajar.
                parameter.view(-1, 3, self.network.hidden_size)[:, 2] = 0.3


def train(steps: int) -> None:
    from .model import WEIGHTS

    rng = random.Random(0)
    both: Any = _Both(rng).requires_grad_(True)
    average = {name: value.detach().clone() for name, value in both.state_dict().items()}
    optimiser, schedule = make_optimiser(both.parameters(), 1.5e-3, steps)
    progress = trange(steps, mininterval=20)
    for step, (scenes, ids) in zip(progress, both.batches(), strict=False):
        clean, time = rendered(scenes, rng) * 2 - 1, torch.rand(len(scenes))
        sigma, noise = _SHIFT * time / (1 + (_SHIFT - 1) * time), torch.randn_like(clean)
        velocity = both(clean.lerp(noise, sigma.view(-1, 1, 1, 1)), sigma, ids)
        loss = functional.mse_loss(velocity, noise - clean)
        descend(loss, optimiser, schedule)
        for name, value in both.state_dict().items():
            average[name].lerp_(value, max(0.005, 9 / (step + 10)))
        progress.set_postfix(loss=f"{loss.item():.4f}", refresh=False)
        if (step + 1) % 500 == 0 or step + 1 == steps:
            save_file({n: v.half() for n, v in average.items()} | {"ids": both.ids}, WEIGHTS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=6000)
    steps = parser.parse_args().steps
    boot(Path(os.environ["COMFYUI_PATH"]), "--cpu", "--use-pytorch-cross-attention")
    torch.manual_seed(0)
    train(steps)


if __name__ == "__main__":
    main()
