"""Measures how strongly a model responds to each of many prompts, with little sampling."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from ..models.sampling import Sampler
from .faults import not_finite
from .queries import sample_queries

_PROBES = 32
_NAMES_AT_ONCE = 96
_GUESSES_AT_ONCE = 16
_GUESS_SIDE = 24


@torch.no_grad()
def prompt_effects(sampler: Sampler, prompts: Sequence[str]) -> Tensor:
    """How far each prompt moves the layers' outputs from the median prompt's."""
    host, size = sampler.host, sampler.size
    if host.architecture.transformer:
        return _first_guesses(sampler, prompts)
    queries = sample_queries(sampler, [""], _PROBES)
    parts = []
    for names in torch.arange(len(prompts)).tensor_split(-(-len(prompts) // _NAMES_AT_ONCE)):
        sampler.on_rows(0)
        encoded, moved = sampler.encoded([prompts[index] for index in names]), []
        with host.running(size, None) as denoiser:
            for layer, probes in queries.items():
                out = denoiser.replay(layer, probes.expand(len(encoded), -1, -1), encoded)
                out = out.float().cpu()
                moved.append((out - out.median(0).values).square().mean((1, 2)))
        parts.append(torch.stack(moved))
    by_layer = torch.cat(parts, dim=1)
    shares = by_layer / by_layer.mean(1, keepdim=True).clamp_min(1e-12)
    return shares.mean(0).sqrt()


def _first_guesses(sampler: Sampler, prompts: Sequence[str]) -> Tensor:
    """For a model that has no layer to replay: how far each prompt moves its first prediction."""
    one_step = sampler.first_step()
    guesses = []
    for start in range(0, len(prompts), _GUESSES_AT_ONCE):
        some = prompts[start : start + _GUESSES_AT_ONCE]
        clean = one_step.denoise(some, one_step.noise([0] * len(some)))
        guesses.append(functional.adaptive_avg_pool2d(clean, _GUESS_SIDE).flatten(1))
    moved = (out := torch.cat(guesses)) - out.median(0).values
    if not moved.isfinite().all():
        raise not_finite("its output")
    return moved.norm(dim=1)
