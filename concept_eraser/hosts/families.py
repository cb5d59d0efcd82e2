"""The model families that erasers can be fitted on, and what a given model looks like."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Family:
    title: str
    modelspec: str
    """Its `modelspec.architecture`."""
    latent_size: int
    """The side of a latent at the family's native picture size."""
    cfg: float
    context_width: int = 0
    layers: int = 0
    res_blocks: int = 2
    """These three describe its usual checkpoint, for files from elsewhere that do not."""


FAMILIES = {
    "sd15": Family("SD1.x", "stable-diffusion-v1", 64, 7.5, 768, 16),
    "sd2": Family("SD2.x", "stable-diffusion-v2-512", 64, 7.5, 1024, 16),
    "sdxl": Family("SDXL", "stable-diffusion-xl-v1-base", 128, 7.5, 2048, 70),
    "sdxl-refiner": Family("SDXL refiner", "stable-diffusion-xl-v1-refiner", 128, 7.5, 1280, 44),
    "demo": Family("the demo model", "concept-eraser-demo", 24, 3.0, 64, 7, 1),
}


def native_size(family: str, predicts_v: bool) -> tuple[int, int]:
    """SD2's v-prediction checkpoints are those for 768 pixels."""
    side = 96 if family == "sd2" and predicts_v else FAMILIES[family].latent_size
    return side, side


@dataclass(frozen=True)
class Architecture:
    """What must be equal between the model that an eraser was fitted on and the one it edits."""

    family: str
    context_width: int
    """Of the text conditioning. SD1 and SD2 differ in nothing else that an eraser sees."""
    layers: Mapping[str, int]
    """The width of each edited layer, by its name in the original checkpoint."""

    def __str__(self) -> str:
        title = FAMILIES[self.family].title if self.family in FAMILIES else self.family
        return (
            f"{title} ({self.family}, text width {self.context_width}, {len(self.layers)} layers)"
        )
