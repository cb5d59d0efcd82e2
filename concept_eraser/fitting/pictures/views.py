"""Asks the denoiser whether a prompt would have drawn some pictures. It needs no gradient.

Under the empty prompt, the error in denoising a picture is what sets it apart from all others. A
prompt fits the picture if it moves the prediction the same way. A word that suits any picture does
not, and whatever only one picture shows averages out.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from ...models.protocol import Conditioning
from ...models.sampling import sigma_at
from ..check.presence import finite
from ..context import FitContext

_LEVELS = {"style": (6.0, 4.0)}
_THING_LEVELS = (1.2, 2.5)
"""Noise-to-signal ratios at which a picture still shows the concept, but no longer plainly."""
_SEED = 7_000


class Agreement(NamedTuple):
    """For each prompt, in units of the empty prompt's squared error."""

    along: Tensor
    """Its change to the prediction, times that error."""
    power: Tensor
    """The square of that change."""
    borne_out: Tensor
    """That change, times the error of the same prompt without a name."""

    def cosine(self, floor: float = 0.0) -> Tensor:
        """With a `floor`, it is less for a prompt whose power is not far above that."""
        return self.along / (self.power + floor + 1e-20).sqrt()


def pull(views: Sequence[Agreement]) -> Tensor:
    """The share of each prompt's change that the pictures bear out.

    It is about 1 for pictures that the prompt draws, and 0 for those drawn without its name.
    """
    _, power, borne_out = (torch.stack(parts).sum(0) for parts in zip(*views, strict=True))
    return borne_out / power.clamp_min(1e-12)


class _View(NamedTuple):
    x: Tensor
    sigma: float
    clean: Tensor
    empty: Tensor
    blank: Tensor


class Views:
    """Some latents under noise. Each view is of the next latent, and costs two rows at first."""

    def __init__(self, context: FitContext, latents: Tensor) -> None:
        self._context, self.latents = context, latents
        self._sampler = replace(context.sampler(1, 0), seed=context.recipe.seed + _SEED)
        self.levels = _LEVELS.get(context.recipe.kind, _THING_LEVELS)
        self._views: dict[int, _View] = {}
        # To name any thing at all changes the rest of a picture, which a made-up name does too.
        self._nameless = dict(zip(("person", "object"), context.names.made_up, strict=False)).get(
            context.recipe.kind, ""
        )

    def __len__(self) -> int:
        """How many show each latent at each level."""
        return len(self.latents) * len(self.levels)

    @torch.no_grad()
    def agreement(
        self, number: int, prompts: Sequence[Conditioning], unrelated: bool = False
    ) -> Agreement:
        """From then on, the median of `unrelated` prompts stands for a thing's made-up name."""
        view = self._views.get(number) or self._view(number)
        predicted = self._predicted(view.x, view.sigma, prompts)
        if unrelated and self._nameless:
            every = torch.cat([predicted, view.blank[None]])
            view = view._replace(blank=(every.median(0).values - (-every).median(0).values) / 2)
        self._views[number], changes = view, predicted - view.blank
        error, own = view.clean - view.empty, view.clean - view.blank
        unit = error.square().sum().clamp_min(1e-12)
        return Agreement(
            changes @ error / unit, changes.square().sum(1) / unit, changes @ own / unit
        )

    def _view(self, number: int) -> _View:
        context, (round_, place) = self._context, divmod(number, len(self.latents))
        clean, level = self.latents[place], self.levels[(place + round_) % len(self.levels)]
        sigma = sigma_at(context.host, level)
        x = context.host.add_noise(clean, self._sampler.noise([number])[0], sigma)
        prompts = context.encodings.of(["", context.names.survey.carried(self._nameless)])
        empty, blank = self._predicted(x, sigma, prompts)
        return _View(x, sigma, clean.flatten(), empty, blank)

    def _predicted(self, x: Tensor, sigma: float, prompts: Sequence[Conditioning]) -> Tensor:
        with self._context.host.running(self._sampler.size, None) as denoise:
            clean = denoise(x.expand(len(prompts), *x.shape), sigma, prompts, True)
        self._context.rows.count(len(prompts))
        return finite(clean.flatten(1))
