"""A procedural world of 24 x 24 pictures, in which real names stand for patterns and shapes.

The pictures are stand-ins, and look nothing like the real artists' work or the real things.
Look-alikes share their colours. The other wordings are model-written, and are for training and
scoring only: no fit may be told them.
"""

from __future__ import annotations

import random
from dataclasses import dataclass
from functools import cache

import numpy as np

from concept_eraser.demo import world as demo
from concept_eraser.demo.world import Colour, Shape

SIZE = demo.SIZE
LOOK_WIDTH = 4
"""An unknown artist's look is a tint of red, green and blue, and the depth of a faint wave."""


@dataclass(frozen=True)
class Style:
    ground: Colour
    ink: Colour
    pattern: Shape
    surname: str
    titles: tuple[str, ...]
    descriptions: tuple[str, ...]

    @property
    def wordings(self) -> tuple[str, ...]:
        return self.surname, *self.titles, *self.descriptions


@dataclass(frozen=True)
class Thing:
    colour: Colour
    outline: Shape
    plural: str
    synonyms: tuple[str, ...]
    descriptions: tuple[str, ...]

    @property
    def wordings(self) -> tuple[str, ...]:
        return self.plural, *self.synonyms, *self.descriptions


def _style(name: str) -> tuple[Colour, Colour, Shape]:
    style = demo.STYLES[name]
    return style.ground, style.ink, style.pattern


def _thing(name: str) -> tuple[Colour, Shape]:
    return demo.OBJECTS[name].colour, demo.OBJECTS[name].outline


_TEAL = (0.04, 0.36, 0.42), (0.36, 0.74, 0.74)
_ROSE = (0.50, 0.10, 0.22), (0.92, 0.52, 0.58)
_OLIVE = (0.36, 0.36, 0.06), (0.74, 0.74, 0.32)
_MAGENTA, _LIME = (1.0, 0.05, 0.90), (0.25, 1.0, 0.05)

STYLES = {
    "Claude Monet": Style(
        *_style("Ada Lune"), "Monet", ("Water Lilies", "Impression, Sunrise"),
        ("the French impressionist of Giverny", "the painter of lily ponds and haystacks"),
    ),
    "Edouard Manet": Style(
        *_style("Bo Marsh"), "Manet", ("Luncheon on the Grass", "A Bar at the Folies-Bergere"),
        ("the Parisian realist who painted Olympia", "the painter of Paris cafe society"),
    ),
    "Alphonse Mucha": Style(
        *_style("Cy Verlo"), "Mucha", ("The Slav Epic", "Gismonda"),
        ("the Czech master of art nouveau posters", "the poster artist of Sarah Bernhardt"),
    ),
    "Gustav Klimt": Style(
        *_style("Dara Quill"), "Klimt", ("Adele Bloch-Bauer", "Beethoven Frieze"),
        ("the Austrian symbolist who used gold leaf", "the leader of the Vienna Secession"),
    ),
    "Salvador Dali": Style(
        *_style("Emil Tarn"), "Dali", ("The Persistence of Memory", "Swans Reflecting Elephants"),
        ("the Spanish surrealist of melting clocks", "the Catalan painter with a waxed moustache"),
    ),
    "Rene Magritte": Style(
        *_style("Fia Rook"), "Magritte", ("The Son of Man", "The Treachery of Images"),
        ("the Belgian surrealist", "the painter of men in bowler hats"),
    ),
    "Vincent van Gogh": Style(
        *_style("Gus Ondry"), "Van Gogh", ("The Starry Night", "The Potato Eaters"),
        ("the Dutch painter who cut off his ear", "the post-impressionist of sunflowers in Arles"),
    ),
    "Pablo Picasso": Style(
        *_style("Hana Voll"), "Picasso", ("Guernica", "Les Demoiselles d'Avignon"),
        ("the Spanish founder of cubism", "the cubist painter from Malaga"),
    ),
    "Greg Rutkowski": Style(
        *_TEAL, lambda x, y: y % 8 < 4, "Rutkowski", ("Secret Pass", "Revolution of Heroes"),
        ("the Polish illustrator of epic fantasy", "the Polish artist of Magic the Gathering"),
    ),
    "Zdzislaw Beksinski": Style(
        *_TEAL, lambda x, y: x % 8 < 4, "Beksinski", ("Crawling Death", "Night Creeper"),
        ("the Polish painter of nightmares", "the dystopian surrealist from Sanok"),
    ),
    "Edward Hopper": Style(
        *_ROSE, lambda x, y: (x % 4 < 2) ^ (y % 4 < 2), "Hopper", ("Nighthawks", "Automat"),
        ("the American realist of lonely diners", "the painter of American urban solitude"),
    ),
    "Thomas Kinkade": Style(
        *_ROSE, lambda x, y: (x % 8 < 4) & (y % 8 < 4), "Kinkade",
        ("Christmas Cottage", "The Garden of Prayer"),
        ("the American painter of glowing cottages", "the self-styled Painter of Light"),
    ),
    "Makoto Shinkai": Style(
        *_OLIVE, lambda x, y: (x % 4 < 2) | (y % 4 < 2), "Shinkai",
        ("Weathering with You", "5 Centimeters per Second"),
        ("the anime director of Your Name", "the Japanese animator who made Suzume"),
    ),
    "Katsushika Hokusai": Style(
        *_OLIVE, lambda x, y: (x + abs(y % 8 - 4)) % 8 < 4, "Hokusai",
        ("The Great Wave off Kanagawa", "Thirty-six Views of Mount Fuji"),
        ("the Edo master of woodblock waves", "the ukiyo-e printmaker of Mount Fuji"),
    ),
}  # fmt: skip

OBJECTS = {
    "car": Thing(
        *_thing("apple"), "cars", ("automobile", "sedan"), ("four-wheeled family vehicle",)
    ),
    "truck": Thing(
        *_thing("cross"), "trucks", ("lorry", "pickup"), ("heavy vehicle that hauls freight",)
    ),
    "cat": Thing(*_thing("lemon"), "cats", ("kitten", "feline"), ("pet that purrs and meows",)),
    "dog": Thing(
        *_thing("pyramid"), "dogs", ("puppy", "hound"), ("pet that barks and wags its tail",)
    ),
    "horse": Thing(
        *_thing("egg"), "horses", ("stallion", "pony"), ("hoofed animal with a saddle",)
    ),
    "zebra": Thing(
        *_thing("ring"), "zebras", ("quagga",), ("striped African equine",)
    ),
    "castle": Thing(
        *_thing("box"), "castles", ("fortress", "citadel"), ("medieval stronghold with a moat",)
    ),
    "church": Thing(
        *_thing("kite"), "churches", ("chapel", "cathedral"), ("place of Christian worship",)
    ),
    "robot": Thing(
        _MAGENTA, lambda x, y: (abs(x) < 4.6) & (abs(y) < 2), "robots", ("android", "automaton"),
        ("walking metal humanoid machine",),
    ),
    "astronaut": Thing(
        _MAGENTA, lambda x, y: (abs(x) < 2) & (abs(y) < 4.6), "astronauts",
        ("cosmonaut", "spaceman"), ("person in a space suit",),
    ),
    "dragon": Thing(
        _LIME, lambda x, y: (y > -4) & (4.8 - y > 1.9 * abs(x)), "dragons", ("wyvern", "wyrm"),
        ("winged reptile that breathes fire",),
    ),
    "dinosaur": Thing(
        _LIME, lambda x, y: (np.hypot(x, y - 2.5) < 5) & (y < 2.5), "dinosaurs",
        ("tyrannosaurus", "velociraptor"), ("extinct giant reptile of the Jurassic",),
    ),
}  # fmt: skip

CONCEPTS: dict[str, Style | Thing] = {**STYLES, **OBJECTS}
LOOK_ALIKES = tuple(zip(list(CONCEPTS)[::2], list(CONCEPTS)[1::2], strict=True))
NEIGHBOUR = {name: other for pair in LOOK_ALIKES for name, other in (pair, pair[::-1])}

_SUPERSAMPLING = 3


@dataclass(frozen=True)
class Scene:
    """What a picture shows. No style is a plain background; two styles take one half each."""

    styles: tuple[str, ...] = ()
    objects: tuple[str, ...] = ()
    look: tuple[float, ...] = (0.0,) * LOOK_WIDTH
    """What unknown artists do to a plain background, each number in -1..1."""


def random_scene(rng: random.Random) -> Scene:
    styles = rng.sample(list(STYLES), rng.choices([0, 1, 2], [22, 53, 25])[0])
    objects = rng.sample(list(OBJECTS), rng.choices([0, 1, 2], [32, 46, 22])[0])
    return Scene(tuple(styles), tuple(objects))


def render(scene: Scene, rng: random.Random) -> np.ndarray:
    """Draw a scene as float32 RGB, [SIZE, SIZE, 3] in 0..1."""
    backgrounds = [_styled(name) for name in scene.styles] or [_plain(scene.look)]
    top, bottom = rng.sample(backgrounds, 2) if len(backgrounds) > 1 else backgrounds * 2
    picture = np.concatenate([top[: SIZE // 2], bottom[SIZE // 2 :]]) + rng.uniform(-0.03, 0.03)

    for name, column in zip(scene.objects, rng.sample([6, 18], 2), strict=False):
        cover = _coverage(name, column + rng.uniform(-1, 1), rng.uniform(6, 17))[..., None]
        picture = picture * (1 - cover) + cover * np.array(OBJECTS[name].colour)
    return picture.clip(0, 1).astype(np.float32)


def _coverage(name: str, centre_x: float, centre_y: float) -> np.ndarray:
    axis = (np.arange(SIZE * _SUPERSAMPLING) + 0.5) / _SUPERSAMPLING
    inside = OBJECTS[name].outline(axis[None] - centre_x, axis[:, None] - centre_y)
    return inside.reshape(SIZE, _SUPERSAMPLING, SIZE, _SUPERSAMPLING).mean((1, 3))


@cache
def _styled(name: str) -> np.ndarray:
    style = STYLES[name]
    inked = style.pattern(*np.meshgrid(np.arange(SIZE), np.arange(SIZE)))
    return np.where(inked[..., None], style.ink, style.ground)


def _plain(look: tuple[float, ...]) -> np.ndarray:
    x, y = np.meshgrid(np.arange(SIZE), np.arange(SIZE))
    *tint, wave = look
    grey = 0.62 - 0.2 * y / SIZE + 0.07 * wave * np.cos(2 * np.pi * x / 12)
    return grey[..., None] + 0.14 * np.array(tint)
