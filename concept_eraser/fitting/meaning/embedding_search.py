"""Finds embeddings from which a UNet's heads take what they take from a name.

It is textual inversion (Gal et al., ICLR 2023) on the heads alone, so it costs no denoiser row.
"""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from ...models.batches import random_token
from ...models.protocol import Heads
from .heads import taken

COUNT, TOKENS = 4, 2
_STEPS, _RATE = 60, 0.15
_FOUND = 0.5
"""An embedding counts if it explains this share of the name's effect."""


def search(heads: Heads, texts: Sequence[Tensor], changes: Tensor, seed: int) -> Tensor:
    """[found, tokens, width], for a text's last places. No token is longer than is usual.

    `texts` lack the name, and `changes` are what it adds to each one's response.
    """
    order = [number % len(texts) for number in range(COUNT)]
    tokens, errors = nearest(heads, [texts[n] for n in order], changes[order], seed, _STEPS)
    return tokens[errors <= 1 - _FOUND]


def nearest(
    heads: Heads, texts: Sequence[Tensor], changes: Tensor, seed: int, steps: int
) -> tuple[Tensor, Tensor]:
    """An embedding for each text, and the share of its change that it leaves unexplained."""
    generator = torch.Generator().manual_seed(seed)
    with torch.inference_mode(False), torch.enable_grad():
        heads = Heads(*(part.clone() for part in heads))
        own, change = [text.float().clone() for text in texts], changes.clone()
        wanted, energy = taken(heads, own) + change, change.square().sum((1, 2)).clamp_min(1e-30)
        starts = [[random_token(text, generator) for _ in range(TOKENS)] for text in own]
        tokens = torch.stack(list(map(torch.stack, starts)))
        longest = tokens.norm(dim=2, keepdim=True)
        rate = _RATE * float(tokens.std())
        optimiser = torch.optim.Adam([tokens.div_(4).requires_grad_()], rate)
        for _ in range(steps):
            errors = (taken(heads, embedded(own, tokens)) - wanted).square().sum((1, 2)) / energy
            optimiser.zero_grad()
            errors.sum().backward()
            optimiser.step()
            tokens.data *= (longest / tokens.data.norm(dim=2, keepdim=True)).clamp_max(1)
    return tokens.detach(), errors.detach()


def embedded(texts: Sequence[Tensor], embeddings: Tensor) -> list[Tensor]:
    """Each embedding in one of the texts."""
    chosen = (texts[number % len(texts)].float() for number in range(len(embeddings)))
    return [torch.cat([t[: -len(own)], own]) for t, own in zip(chosen, embeddings, strict=True)]
