"""The small Flux, sampled without guidance."""

from __future__ import annotations

from ...harness.lab import Lab
from .model import load


class FluxLab(Lab):
    cfg, scale = 1.0, 1.0

    def __init__(self) -> None:
        super().__init__(load())
