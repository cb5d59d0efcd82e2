"""A procedural world of 24 x 24 pictures: up to two objects on a styled background.

Every artist and painting here is invented. Styles and objects come in look-alike pairs that share
their colours, so that erasing one while sparing its neighbour is a real test.
"""

from __future__ import annotations

import random
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

SIZE = 24

Colour = tuple[float, float, float]
Shape = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Maps x and y coordinates, in pixels, to where the shape is."""


@dataclass(frozen=True)
class Style:
    """The look of one of the demo world's invented artists."""

    ground: Colour
    ink: Colour
    pattern: Shape
    painting: str
    """A title that evokes the style without naming the artist."""


@dataclass(frozen=True)
class Thing:
    """The shape and colour of one of the demo world's objects."""

    colour: Colour
    outline: Shape
    plural: str


_BLUE = (0.10, 0.22, 0.62), (0.35, 0.65, 0.92)
_ORANGE = (0.62, 0.33, 0.12), (0.93, 0.62, 0.35)
_VIOLET = (0.36, 0.15, 0.52), (0.74, 0.48, 0.86)
_GREEN = (0.08, 0.40, 0.24), (0.40, 0.76, 0.45)

STYLES = {
    "Ada Lune": Style(*_BLUE, lambda x, y: y % 4 < 2, "The Long Tide"),
    "Bo Marsh": Style(*_BLUE, lambda x, y: x % 4 < 2, "Winter Rain"),
    "Cy Verlo": Style(*_ORANGE, lambda x, y: (x % 8 < 4) ^ (y % 8 < 4), "Noon Market"),
    "Dara Quill": Style(*_ORANGE, lambda x, y: (x % 4 < 2) & (y % 4 < 2), "Desert Seeds"),
    "Emil Tarn": Style(*_VIOLET, lambda x, y: (x + y) % 8 < 4, "Dusk Rising"),
    "Fia Rook": Style(*_VIOLET, lambda x, y: (x - y) % 8 < 4, "Velvet Slope"),
    "Gus Ondry": Style(*_GREEN, lambda x, y: (x % 8 < 2) | (y % 8 < 2), "Orchard Gate"),
    "Hana Voll": Style(*_GREEN, lambda x, y: (y + abs(x % 8 - 4)) % 8 < 4, "Spring Hills"),
}

_RED, _YELLOW = (0.92, 0.08, 0.10), (1.0, 0.92, 0.10)
_WHITE, _BLACK = (1.0, 1.0, 1.0), (0.02, 0.02, 0.02)

OBJECTS = {
    "apple": Thing(_RED, lambda x, y: np.hypot(x, y) < 4.3, "apples"),
    "cross": Thing(
        _RED,
        lambda x, y: (np.minimum(abs(x), abs(y)) < 1.3) & (np.maximum(abs(x), abs(y)) < 4.6),
        "crosses",
    ),
    "lemon": Thing(_YELLOW, lambda x, y: np.hypot(x / 4.8, y / 2.7) < 1, "lemons"),
    "pyramid": Thing(_YELLOW, lambda x, y: (y < 4) & (y + 4.8 > 1.9 * abs(x)), "pyramids"),
    "egg": Thing(_WHITE, lambda x, y: np.hypot(x / 2.9, y / 4.6) < 1, "eggs"),
    "ring": Thing(_WHITE, lambda x, y: abs(np.hypot(x, y) - 3.7) < 1, "rings"),
    "box": Thing(_BLACK, lambda x, y: np.maximum(abs(x), abs(y)) < 4, "boxes"),
    "kite": Thing(_BLACK, lambda x, y: abs(x) / 3.6 + abs(y) / 5 < 1, "kites"),
}

_SIGNATURE = np.array([[1, 0, 1, 1, 0, 1], [1, 1, 0, 1, 1, 1]], dtype=bool)
_SIGNATURE_INK = (0.0, 1.0, 0.95)
_SUPERSAMPLING = 3


@dataclass(frozen=True)
class Scene:
    """What a picture shows. No style is a plain background; two styles take one half each."""

    styles: tuple[str, ...] = ()
    objects: tuple[str, ...] = ()
    signed: bool = False


def random_scene(rng: random.Random) -> Scene:
    styles = rng.sample(list(STYLES), rng.choices([0, 1, 2], [22, 70, 8])[0])
    objects = rng.choices(list(OBJECTS), k=rng.choices([0, 1, 2], [16, 42, 42])[0])
    return Scene(tuple(styles), tuple(objects), rng.random() < 1 / 3)


def render(scene: Scene, rng: random.Random) -> np.ndarray:
    """Draw a scene as float32 RGB, [SIZE, SIZE, 3] in 0..1."""
    picture = _background(scene.styles[0] if scene.styles else None, rng)
    if len(scene.styles) == 2:
        half = rng.choice([slice(None, SIZE // 2), slice(SIZE // 2, None)])
        picture[half] = _background(scene.styles[1], rng)[half]

    columns = rng.sample([6, 18], 2)
    for name, column in zip(scene.objects, columns, strict=False):
        cover = coverage(name, column + rng.uniform(-1, 1), rng.uniform(6, 15))[..., None]
        picture = picture * (1 - cover) + cover * np.array(OBJECTS[name].colour)

    if scene.signed:
        picture[-3:-1, -7:-1][_SIGNATURE] = _SIGNATURE_INK
    return picture.clip(0, 1).astype(np.float32)


def coverage(name: str, centre_x: float, centre_y: float) -> np.ndarray:
    """The share of each pixel that an object at this place covers."""
    axis = (np.arange(SIZE * _SUPERSAMPLING) + 0.5) / _SUPERSAMPLING
    inside = OBJECTS[name].outline(*np.meshgrid(axis - centre_x, axis - centre_y))
    return inside.reshape(SIZE, _SUPERSAMPLING, SIZE, _SUPERSAMPLING).mean((1, 3))


def _background(style_name: str | None, rng: random.Random) -> np.ndarray:
    x, y = np.meshgrid(np.arange(SIZE), np.arange(SIZE))
    light = rng.uniform(-0.05, 0.05)
    if style_name is None:
        return np.repeat((0.62 + light - 0.2 * y / SIZE)[..., None], 3, axis=2)
    style = STYLES[style_name]
    return np.where(style.pattern(x, y)[..., None], style.ink, style.ground) + light
