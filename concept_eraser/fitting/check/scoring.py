"""A diffusion model as a classifier: a picture is denoised best under the prompt that fits it.

See Li et al., "Your Diffusion Model is Secretly a Zero-Shot Classifier", ICCV 2023.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from ...models.sampling import Sampler, sigma_at

LEVELS = (1.0, 3.0)
"""Noise-to-signal ratios. Below, the prompt hardly matters; above, the picture hardly does."""
PLAINLY_THERE = 0.5
"""A picture counts in full from this share of the unedited margin."""
_TINY = 1e-12


@torch.no_grad()
def log_errors(
    sampler: Sampler, latents: Tensor, prompts: Sequence[Sequence[str]], numbers: Sequence[int] = ()
) -> Tensor:
    """[pictures, prompts]: the log of each picture's denoising error under each of its prompts.

    A picture's prompts all get the noise of its number, so that their differences are not chance.
    """
    host, columns = sampler.host, list(zip(*prompts, strict=True))
    encoded = sampler.encoded([prompt for column in columns for prompt in column])
    errors = torch.zeros(len(latents), len(columns))
    with host.running(sampler.size, None) as denoise:
        for number, level in enumerate(LEVELS, 1):
            sigma, seeded = (
                sigma_at(host, level),
                replace(sampler, seed=-number - 8 * abs(sampler.seed)),
            )
            noisy = host.add_noise(latents, seeded.noise(numbers or range(len(latents))), sigma)
            for index in range(len(columns)):
                column = encoded[index * len(latents) :][: len(latents)]
                clean = denoise(noisy, sigma, column, conditional=True)
                errors[:, index] += ((clean - latents).square().flatten(1).mean(1) + _TINY).log()
                sampler.on_rows(len(latents))
    return errors / len(LEVELS)


class JudgedPictures:
    """Pictures, each with its rival prompts. An error is measured only when it is asked for."""

    def __init__(self, sampler: Sampler) -> None:
        self._sampler, self.latents = sampler, list[Tensor]()
        self.prompts: list[Sequence[str]] = []
        self._errors: list[dict[int, float]] = []

    def __len__(self) -> int:
        return len(self.latents)

    def add(self, latents: Iterable[Tensor], prompts: Sequence[Sequence[str]]) -> JudgedPictures:
        self.latents += latents
        self.prompts += prompts
        self._errors += ({} for _ in prompts)
        return self

    def errors(self, *columns: int, of: Iterable[int] | None = None) -> Tensor:
        """As `log_errors`, with these columns measured for all the pictures, or for those `of`.

        Where an error has not been measured, that of the picture's second prompt stands in.
        """
        wanted = range(len(self)) if of is None else list(of)
        for column in columns:
            if new := [number for number in wanted if column not in self._errors[number]]:
                latents = torch.stack([self.latents[number] for number in new])
                prompts = [[self.prompts[number][column]] for number in new]
                measured = log_errors(self._sampler, latents, prompts, new)[:, 0].tolist()
                for number, error in zip(new, measured, strict=True):
                    self._errors[number][column] = error
        every = range(len(self.prompts[0]))
        return torch.tensor([[own.get(column, own[1]) for column in every] for own in self._errors])


def kept_share(now: Tensor, was: Tensor, chance: float) -> float | None:
    """The share of the pictures that still show what the unedited ones did, if those did."""
    if not (was > chance).any():  # Margins too faint for one picture may be clear in their mean.
        now, was, chance = now.mean()[None], was.mean()[None], chance / len(was) ** 0.5
    shares = (now / (PLAINLY_THERE * was)).nan_to_num(0).clamp(0, 1)[was > chance]
    return float(shares.mean()) if len(shares) else None
