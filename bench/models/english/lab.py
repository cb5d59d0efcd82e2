"""The English test model, sampled in process."""

from __future__ import annotations

import torch

from ...harness.lab import Lab
from ...harness.world import World
from . import judge
from .model import load
from .world import CONCEPTS, OBJECTS, STYLES

ENGLISH = World(
    {name: style.titles[0] for name, style in STYLES.items()},
    {name: thing.plural for name, thing in OBJECTS.items()},
    judge.recognise,
    {name: concept.wordings[1:] for name, concept in CONCEPTS.items()},
)


class EnglishLab(Lab):
    world = ENGLISH

    def __init__(self) -> None:
        """SigLIP takes most of the time, so it runs in bf16 on a CPU that has such instructions."""
        fast = getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
        super().__init__(load(text_dtype=torch.bfloat16 if fast else torch.float32))
