"""Recognises the demo world's concepts in a picture. For tests and benchmarks: no fit uses it.

It is trained on the renderer's pictures alone, and has never seen the demo model's.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from ..models.families import PIXELS_PER_LATENT
from .world import OBJECTS, STYLES, Scene

WEIGHTS = Path(__file__).parent / "assets" / "judge.safetensors"
LABELS = (*STYLES, *OBJECTS, "plain", "signature")


def network() -> nn.Module:
    """Four convolutions, then each label's best place, so that any picture size will do."""
    layers: list[nn.Module] = []
    for inputs, outputs, stride in [(3, 24, 1), (24, 48, 2), (48, 64, 1), (64, 64, 1)]:
        layers += [nn.Conv2d(inputs, outputs, 3, stride, 1), nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(64, len(LABELS)))


def labels(scene: Scene) -> list[bool]:
    shown = {*(scene.styles or ["plain"]), *scene.objects, *(["signature"] if scene.signed else [])}
    return [label in shown for label in LABELS]


@torch.no_grad()
def recognise(pictures: Tensor) -> list[set[str]]:
    """The labels seen in each of [N, 3, H, W] pictures in 0..1, at one pixel per latent cell."""
    seen = _trained()(pictures.float().cpu()) > 0
    return [{label for label, hit in zip(LABELS, row, strict=True) if hit} for row in seen]


@cache
def _trained() -> nn.Module:
    judge = network()
    judge.load_state_dict(load_file(WEIGHTS))
    return judge.train(False)


def as_recogniser(pictures: Tensor, names: Sequence[str], count: int) -> list[set[str]]:
    """The judge as `evaluate` calls it, on decoded pictures."""
    seen = recognise(functional.avg_pool2d(pictures, PIXELS_PER_LATENT))
    folded = ({label.casefold() for label in labels} for labels in seen)
    return [{n for n in names if n.casefold().replace("_", " ") in labels} for labels in folded]
