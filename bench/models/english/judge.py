"""Recognises the English world's concepts in a picture. No fit uses it.

It is trained on the renderer's pictures alone, and has never seen the model's.
"""

from __future__ import annotations

from functools import cache
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from concept_eraser.demo import judge as demo
from concept_eraser.models.families import PIXELS_PER_LATENT

from .world import CONCEPTS, SIZE, Scene

WEIGHTS = Path(__file__).parent / "assets" / "judge.safetensors"
LABELS = (*CONCEPTS, "plain")


def network() -> nn.Module:
    *layers, last = demo.network().children()
    width = last.get_parameter("weight").shape[1]
    return nn.Sequential(*layers, nn.Linear(width, len(LABELS)))


def labels(scene: Scene) -> list[bool]:
    shown = {*(scene.styles or ["plain"]), *scene.objects}
    return [label in shown for label in LABELS]


def recognise(pictures: Tensor) -> list[set[str]]:
    """The labels seen in each picture."""
    seen = logits(pictures) > 0
    return [{label for label, hit in zip(LABELS, row, strict=True) if hit} for row in seen]


@torch.no_grad()
def logits(pictures: Tensor) -> Tensor:
    """[N, labels], for [N, 3, H, W] pictures in 0..1.

    They have one pixel per latent cell, or are as the VAE decodes them, from 192 x 192 up.
    """
    pictures = pictures.float().cpu()
    if min(pictures.shape[-2:]) >= SIZE * PIXELS_PER_LATENT:
        pictures = functional.avg_pool2d(pictures, PIXELS_PER_LATENT)
    found: Tensor = _trained()(pictures)
    return found


@cache
def _trained() -> nn.Module:
    judge = network()
    judge.load_state_dict(load_file(WEIGHTS))
    return judge.train(False)
