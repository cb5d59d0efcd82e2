"""A diffusion model as a classifier: a picture is denoised best under the prompt that fits it.

See Li et al., "Your Diffusion Model is Secretly a Zero-Shot Classifier", ICCV 2023.
"""

from __future__ import annotations

from collections.abc import Sequence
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
def log_errors(sampler: Sampler, latents: Tensor, prompts: Sequence[Sequence[str]]) -> Tensor:
    """[pictures, prompts]: the log of each picture's denoising error under each of its prompts.

    A picture's prompts all get the same noise, so that their differences are not chance.
    """
    host = sampler.host
    encoded = {p: host.encode(p) for p in dict.fromkeys(p for row in prompts for p in row)}
    errors = torch.zeros(len(latents), len(prompts[0]))
    with host.running(sampler.size, None) as denoise:
        for number, level in enumerate(LEVELS, 1):
            sigma = sigma_at(host, level)
            noise = replace(sampler, seed=-number - 8 * abs(sampler.seed)).noise(
                range(len(latents))
            )
            noisy = host.add_noise(latents, noise, sigma)
            for index, column in enumerate(zip(*prompts, strict=True)):
                clean = denoise(noisy, sigma, [encoded[p] for p in column], conditional=True)
                errors[:, index] += ((clean - latents).square().flatten(1).mean(1) + _TINY).log()
                sampler.on_rows(len(latents))
    return errors / len(LEVELS)


def kept_share(now: Tensor, was: Tensor, chance: float) -> float | None:
    """The share of the pictures that still show what the unedited ones did, if those did."""
    if not (was > chance).any():  # Margins too faint for one picture may be clear in their mean.
        now, was, chance = now.mean()[None], was.mean()[None], chance / len(was) ** 0.5
    shares = (now / (PLAINLY_THERE * was)).nan_to_num(0).clamp(0, 1)[was > chance]
    return float(shares.mean()) if len(shares) else None
