"""What `distilled` trains on: noisy latents, each with what the model should predict for it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle
from statistics import fmean
from typing import NamedTuple

import torch
from torch import Tensor

from ...models.protocol import Conditioning, Host, Network
from ...models.sampling import sigma_at
from ..context import FitContext
from ..training.passes import Example, predict_all


class DistillationTarget(NamedTuple):
    """A training aim: under `prompt`, predict what the unedited model does under `teacher`."""

    picture: Tensor
    prompt: Conditioning
    teacher: Conditioning
    instead: tuple[Tensor, Tensor] | None = None
    """A mask, and the latent to predict there whatever the teacher says."""


def examples_of(
    context: FitContext,
    network: Network,
    wanted: Sequence[DistillationTarget],
    levels: Sequence[float],
) -> list[Example]:
    """Each target at one of the noise levels, weighted so that the unedited model's loss is 1."""
    host, generator = context.host, torch.Generator().manual_seed(context.recipe.seed)
    order = torch.randperm(len(wanted), generator=generator).tolist()
    wanted, asked = [wanted[index] for index in order], []
    for one, sigma in zip(wanted, cycle([sigma_at(host, level) for level in levels])):
        noise = torch.randn(one.picture.shape, generator=generator)
        x = host.add_noise(one.picture, noise, sigma)
        asked.append(Example(x, sigma, one.prompt, _length(host, one.prompt), one.picture))

    own = predict_all(network, asked, {}, context.rows.count)
    differing = [i for i, one in enumerate(wanted) if one.teacher is not one.prompt]
    taught = [
        asked[i]._replace(prompt=wanted[i].teacher, length=_length(host, wanted[i].teacher))
        for i in differing
    ]
    targets = dict(
        zip(differing, predict_all(network, taught, {}, context.rows.count), strict=True)
    )
    examples, errors = [], defaultdict(list)
    for index, (one, example) in enumerate(zip(wanted, asked, strict=True)):
        target = targets.get(index, own[index])
        if one.instead:
            target = target.lerp(one.instead[1], one.instead[0])
        examples.append(example._replace(target=target))
        errors[example.sigma].append(float((target - own[index]).square().mean()))
    # Halfway to weighting every noise level equally: the concept is decided at the higher ones.
    overall = fmean(error for each in errors.values() for error in each)
    weights = {sigma: 2 / max(fmean(each) + overall, 1e-12) for sigma, each in errors.items()}
    return [example._replace(weight=weights[example.sigma]) for example in examples]


def _length(host: Host, prompt: Conditioning) -> int:
    return len(host.text_tokens(prompt))
