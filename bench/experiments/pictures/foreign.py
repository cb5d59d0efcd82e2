"""Styles that no test model has learnt. Some borrow a learnt one's colours or pattern."""

from __future__ import annotations

import random

import numpy as np
from PIL import Image

from concept_eraser.demo import world as demo
from concept_eraser.demo.world import Style

from ...harness.portfolio import enlarged

_KNOWN = list(demo.STYLES.values())
FOREIGN = {
    "new colours and a new pattern": Style(
        (0.9, 0.9, 0.8), (0.2, 0.2, 0.3), lambda x, y: (x + 2 * y) % 6 < 3, ""
    ),
    "known colours in a new pattern": Style(
        _KNOWN[6].ground, _KNOWN[6].ink, lambda x, y: np.maximum(x, y) % 6 < 3, ""
    ),
    "a known pattern in new colours": Style(
        (0.9, 0.8, 0.1), (0.1, 0.1, 0.1), _KNOWN[2].pattern, ""
    ),
    "one style's colours in another's pattern": Style(
        _KNOWN[4].ground, _KNOWN[4].ink, _KNOWN[0].pattern, ""
    ),
}


def foreign_pictures(label: str, count: int) -> list[Image.Image]:
    style, rng = FOREIGN[label], random.Random(label)
    inked = style.pattern(*np.meshgrid(np.arange(demo.SIZE), np.arange(demo.SIZE)))
    pictures = []
    for thing in rng.choices(list(demo.OBJECTS), k=count):
        cover = demo.coverage(thing, rng.uniform(6, 18), rng.uniform(6, 15))[..., None]
        ground = np.where(inked[..., None], style.ink, style.ground)
        pictures.append(
            enlarged(ground * (1 - cover) + cover * np.array(demo.OBJECTS[thing].colour))
        )
    return pictures
