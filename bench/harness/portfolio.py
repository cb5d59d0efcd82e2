"""An artist's own pictures of a concept. They come from the world's renderer, and from no model."""

from __future__ import annotations

import random
from types import ModuleType

import numpy as np
from PIL import Image

from concept_eraser.models.families import PIXELS_PER_LATENT


def portfolio(world: ModuleType, name: str, count: int = 10, seed: int = 0) -> list[Image.Image]:
    """Each also shows other things, or is in another style, which the pictures do not share."""
    rng, styles = random.Random(f"{name}/{seed}"), list(world.STYLES)
    things = [thing for thing in world.OBJECTS if thing != name]

    def scene() -> object:
        if name in styles:
            return world.Scene((name,), tuple(rng.sample(things, rng.choice([0, 1, 1, 2]))))
        beside = rng.sample(things, rng.choice([0, 0, 1]))
        return world.Scene(tuple(rng.sample(styles, rng.choice([0, 1, 1, 1]))), (name, *beside))

    return [enlarged(world.render(scene(), rng)) for _ in range(count)]


def enlarged(picture: np.ndarray) -> Image.Image:
    levels = (picture * 255).round().astype(np.uint8)
    return Image.fromarray(levels.repeat(PIXELS_PER_LATENT, 0).repeat(PIXELS_PER_LATENT, 1))
