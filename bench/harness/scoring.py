"""Samples the cases through a server, and scores the pictures with the demo's judge."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import mean
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from concept_eraser.demo import judge

from .cases import Case
from .graph import Studio
from .server import Server


class Score(NamedTuple):
    """In percent of the times that a prompt named the concept."""

    target: float
    beside: float
    """The other concepts of the prompts that name the target."""
    others: float
    """The concepts of all other prompts."""
    unchanged: float
    """Those prompts' pictures that are within 40 dB of the unedited model's."""


def seen(pictures: Tensor) -> list[set[str]]:
    """What the judge sees in the demo VAE's pictures, [N, H, W, 3]."""
    return judge.recognise(functional.avg_pool2d(pictures.movedim(3, 1), 8))


def sample_cases(
    server: Server, cases: Sequence[Case], batch: int, eraser: str = "", **sampling: Any
) -> Tensor:
    """[cases, batch, H, W, 3], with the file or folder of this name applied, if any."""
    graph = Studio()
    model = graph.apply(eraser) if eraser else graph.model
    shown = [graph.draw(model, c.prompt, seed=c.seed, batch=batch, **sampling) for c in cases]
    outputs = server.run(graph)
    return torch.stack([server.pictures(outputs, node) for node in shown])


def score(target: str, cases: Sequence[Case], pictures: Tensor, unedited: Tensor) -> Score:
    found: dict[str, list[bool]] = {name: [] for name in Score._fields}
    for case, batch, originals in zip(cases, pictures, unedited, strict=True):
        named = target in case.concepts
        for labels in seen(batch):
            for concept in case.concepts:
                role = "target" if concept == target else "beside" if named else "others"
                found[role].append(concept in labels)
        if not named:
            found["unchanged"] += ((batch - originals).square().mean((1, 2, 3)) <= 1e-4).tolist()
    return Score(*(100 * mean(hits) for hits in found.values()))


def average(scores: Sequence[Score]) -> Score:
    return Score(*map(mean, zip(*scores, strict=True)))
