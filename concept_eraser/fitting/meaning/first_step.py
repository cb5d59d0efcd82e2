"""Fits the probe of a transformer's response, which only a pass through the denoiser can give."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from ...edits.gated.meaning.gate import ResponseProbe
from ...edits.gated.meaning.response import ResponseRecorder
from ...models.sampling import Sampler
from ..faults import not_finite
from .discriminant import cut_for, discriminant

_AT_ONCE = 16
_QUIET = 0.25
"""No channel counts as steadier than this share of the median one."""
_ROOM = 1.25


def first_responses(sampler: Sampler, prompts: Sequence[str], numbers: Sequence[int]) -> Tensor:
    """[prompts, features], each from the noise of its number. It costs a row a prompt."""
    one_step = replace(sampler, sigmas=[sampler.sigmas[0], 0.0], cfg=1.0)
    recorder = ResponseRecorder(sampler.host.architecture.layers)
    for start in range(0, len(prompts), _AT_ONCE):
        some = slice(start, start + _AT_ONCE)
        one_step.denoise(prompts[some], one_step.noise(numbers[some]), recorder)
    if not (responses := torch.stack(recorder.responses)).isfinite().all():
        raise not_finite("its first step")
    return responses


def response_probe(
    others: Tensor, named: Tensor, unnamed: Tensor, share: float
) -> ResponseProbe | None:
    """Each channel is measured by its own spread, since a few of a transformer's are huge."""
    spread, centre = others.std(0), others.mean(0)
    scale = 1 / spread.clamp_min(_QUIET * spread.median() + 1e-12)
    farthest = ((torch.cat([others, named]) - centre) * scale).norm(dim=1).max()
    scale = scale / (_ROOM * farthest).clamp_min(1e-12)
    found = discriminant(others * scale, named * scale, unnamed * scale)
    cut = cut_for(found.spread, share)
    return None if cut is None else ResponseProbe(found.direction, centre, scale, cut)
