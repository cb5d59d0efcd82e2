"""Asks the denoiser whether the words that come near a concept draw it, or draw something else."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from ...concepts.wordings import worded
from ...models.sampling import sigma_at
from ..context import FitContext

_STEPS, _PICTURES = 4, 2
_LEVELS = (3.0, 6.0)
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
    context: FitContext, name: str, words: Sequence[str], templates: Sequence[str]
) -> dict[str, Heard]:
    """Each word takes the name's place, while the model denoises pictures of the name."""
    if not words:
        return {}
    host, sampler = context.host, context.sampler(_STEPS, context.recipe.seed)
    prompts = [
        [worded(template, host.quote(word)) for template in templates[:_PICTURES]]
        for word in (name, "", *words)
    ]
    encoded = [list(map(host.encode, row)) for row in prompts]
    pictures = sampler.draw(encoded[0], sampler.noise(range(_PICTURES)))
    noise, clean = sampler.noise(range(_PICTURES, 2 * _PICTURES)), list[Tensor]()
    with host.running(sampler.size, None) as denoise:
        for row, sigma in product(encoded, [sigma_at(host, level) for level in _LEVELS]):
            clean.append(denoise(host.add_noise(pictures, noise, sigma), sigma, row, True))
            sampler.on_rows(_PICTURES)
    named, blank, *others = torch.stack(clean).reshape(len(encoded), -1)
    changes = (torch.stack(others) - blank) / (named - blank).norm().clamp_min(1e-12)
    along = changes @ torch.nn.functional.normalize(named - blank, dim=0)
    aside = (changes.square().sum(1) - along**2).clamp_min(0).sqrt()
    return dict(zip(words, map(Heard, along.tolist(), aside.tolist()), strict=True))
