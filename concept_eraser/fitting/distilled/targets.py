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
from ..context import Survey
from ..training.passes import Example, predict_all


class Lesson(NamedTuple):
    """Under `prompt`, predict what the unedited model does under `teacher`."""

    picture: Tensor
    prompt: Conditioning
    teacher: Conditioning
    instead: tuple[Tensor, Tensor] | None = None
    """A mask, and the latent to predict there whatever the teacher says."""


def examples_of(
    survey: Survey, network: Network, lessons: Sequence[Lesson], levels: Sequence[float]
) -> list[Example]:
    """Each lesson at one of the noise levels, weighted so that the unedited model's loss is 1."""
    host, generator = survey.host, torch.Generator().manual_seed(survey.recipe.seed)
    order = torch.randperm(len(lessons), generator=generator).tolist()
    lessons, asked = [lessons[index] for index in order], []
    for lesson, sigma in zip(lessons, cycle([sigma_at(host, level) for level in levels])):
        noise = torch.randn(lesson.picture.shape, generator=generator)
        x = host.add_noise(lesson.picture, noise, sigma)
        asked.append(Example(x, sigma, lesson.prompt, _length(host, lesson.prompt), lesson.picture))

    own = predict_all(network, asked, {}, survey.count)
    differing = [i for i, lesson in enumerate(lessons) if lesson.teacher is not lesson.prompt]
    taught = [
        asked[i]._replace(prompt=lessons[i].teacher, length=_length(host, lessons[i].teacher))
        for i in differing
    ]
    targets = dict(zip(differing, predict_all(network, taught, {}, survey.count), strict=True))
    examples, errors = [], defaultdict(list)
    for index, (lesson, example) in enumerate(zip(lessons, asked, strict=True)):
        target = targets.get(index, own[index])
        if lesson.instead:
            target = target.lerp(lesson.instead[1], lesson.instead[0])
        examples.append(example._replace(target=target))
        errors[example.sigma].append(float((target - own[index]).square().mean()))
    # Halfway to weighting every noise level equally: the concept is decided at the higher ones.
    overall = fmean(error for each in errors.values() for error in each)
    weights = {sigma: 2 / max(fmean(each) + overall, 1e-12) for sigma, each in errors.items()}
    return [example._replace(weight=weights[example.sigma]) for example in examples]


def _length(host: Host, prompt: Conditioning) -> int:
    return len(host.text_tokens(prompt))
