"""Asks the denoiser whether the words that come near a concept draw it, or draw something else."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ...models.sampling import sigma_at
from ..context import FitContext

_STEPS, PICTURES = 4, 2
_LEVELS = (3.0, 6.0)
"""Each picture is heard at one of them."""
_FAINT, _IN_FULL = 0.5, 0.8
_SAME = 0.35
"""The most that a word may move aside, for each step along, and still draw the same thing."""


class Heard(NamedTuple):
    """A word's change to the model's prediction, where the name's is 1 and 0."""

    along: float
    aside: float

    @property
    def draws(self) -> bool:
        return max(self) >= _FAINT

    @property
    def draws_it(self) -> bool:
        return self.along >= _FAINT and self.aside <= _SAME * self.along

    @property
    def includes_it(self) -> bool:
        """For a sentence, which draws other things too."""
        return self.along >= _IN_FULL

    @property
    def draws_another(self) -> bool:
        return not self.draws_it and self.aside >= _FAINT


@torch.no_grad()
def hear(
    context: FitContext,
    named: Sequence[str],
    blank: Sequence[str],
    words: Mapping[str, Sequence[str]],
) -> dict[str, Heard]:
    """Each word takes the name's place, while the model denoises pictures of the name.

    The name, no name and each word come as `PICTURES` prompts.
    """
    if not words:
        return {}
    host, rows = context.host, [named, blank, *words.values()]
    sampler = context.sampler(_STEPS, context.recipe.seed).down_to(min(_LEVELS))
    context.encodings.prepare(prompt for row in rows for prompt in row)
    pictures = sampler.sample(named)
    noise, clean = sampler.noise(range(PICTURES, 2 * PICTURES)), list[Tensor]()
    with host.running(sampler.size, None) as denoise:
        for number, level in enumerate(_LEVELS):
            sigma, prompts = sigma_at(host, level), sampler.encoded([row[number] for row in rows])
            x = host.add_noise(pictures[number], noise[number], sigma)
            clean.append(denoise(x.expand(len(rows), *x.shape), sigma, prompts, True))
            sampler.on_rows(len(rows))
    with_name, without, *others = torch.stack(clean, dim=1).flatten(1)
    changes = (torch.stack(others) - without) / (with_name - without).norm().clamp_min(1e-12)
    along = changes @ torch.nn.functional.normalize(with_name - without, dim=0)
    aside = (changes.square().sum(1) - along**2).clamp_min(0).sqrt()
    return dict(zip(words, map(Heard, along.tolist(), aside.tolist()), strict=True))
