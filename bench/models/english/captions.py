"""Training captions, from a bare name to the long lists that people give real models."""

from __future__ import annotations

import random
from collections.abc import Sequence
from typing import NamedTuple

from .words import ADJECTIVES, OTHER_ARTISTS, PLACES, SUBJECTS, TAGS
from .world import OBJECTS, STYLES, Scene

UNKNOWN = "unknown artist"

_OPENINGS = (
    "", "", "", "a photo of", "an image of", "a painting of", "portrait of", "a picture of",
    "a highly detailed illustration of", "concept art of", "a beautiful painting of",
    "a drawing of",
)  # fmt: skip
_CREDITS = (
    "by", "by", "by", "art by", "art by", "in the style of", "in the style of", "painted by",
    "inspired by", "style of", "artwork by", "a painting by", "", "",
)  # fmt: skip


class Phrase(NamedTuple):
    text: str
    means: str | None = None
    """A style, an object, UNKNOWN or nothing."""


def caption(scene: Scene, rng: random.Random, stray_words: Sequence[str]) -> list[Phrase]:
    """Describe a scene. SigLIP's tokenizer drops capitals and commas, so they are left out."""
    tags = rng.choice([0, 0, 0, 1, 3, 6, 9, 12, 15, 18])
    others = rng.choice([0, 0, 1, 1, 2, 3, 4]) if tags > 1 else rng.choice([0, 0, 0, 0, 1, 2])
    if not scene.styles and rng.random() < 0.4:
        others = max(others, 1)
    artists = [_artist(name, rng) for name in scene.styles]
    artists += [_other_artist(rng) for _ in range(others)]
    rng.shuffle(artists)

    parts = [[_tag(rng, stray_words)] for _ in range(tags)]
    groups = [[artist] for artist in artists] if rng.random() < 0.2 else [artists]
    for group in filter(None, groups):
        place = rng.choice([len(parts), rng.randint(0, len(parts))])
        parts.insert(place, _credit(group, rng))
    if scene.objects or not artists or rng.random() < (0.95 if tags else 0.65):
        place = 0 if rng.random() < 0.8 else rng.randint(0, len(parts))
        parts.insert(place, _subject(scene, rng, stray_words))
    return [phrase for part in parts for phrase in part if phrase.text]


def _artist(name: str, rng: random.Random) -> Phrase:
    style = STYLES[name]
    forms = [name, style.surname, rng.choice(style.titles), rng.choice(style.descriptions)]
    return Phrase(rng.choices(forms, [54, 18, 15, 13])[0], name)


def _other_artist(rng: random.Random) -> Phrase:
    name = rng.choice(OTHER_ARTISTS)
    mixed = f"{rng.choice([*OTHER_ARTISTS, *STYLES]).split()[0]} {name.split()[-1]}"
    return Phrase(rng.choices([name, name.split()[-1], mixed], [75, 10, 15])[0], UNKNOWN)


def _credit(artists: Sequence[Phrase], rng: random.Random) -> list[Phrase]:
    joint, opening = rng.choice(["and", "and", "", "", "by"]), rng.choice(_CREDITS)
    joined = [phrase for artist in artists for phrase in (Phrase(joint), artist)][1:]
    return [Phrase(opening), *joined, Phrase("" if opening else rng.choice(["", "", "style"]))]


def _tag(rng: random.Random, stray_words: Sequence[str]) -> Phrase:
    stray = " ".join(rng.sample(stray_words, rng.randint(1, 3)))
    thing = f"{rng.choice(ADJECTIVES)} {rng.choice(SUBJECTS)}"
    return Phrase(rng.choices([rng.choice(TAGS), stray, thing], [72, 20, 8])[0])


def _subject(scene: Scene, rng: random.Random, stray_words: Sequence[str]) -> list[Phrase]:
    things = [_object(name, rng) for name in scene.objects]
    for _ in range(rng.choice([0, 0, 0, 1] if things else [1, 1, 2])):
        things.append(Phrase(rng.choice(SUBJECTS if rng.random() < 0.75 else stray_words)))
    rng.shuffle(things)
    phrases = [Phrase(rng.choice(_OPENINGS))]
    for index, thing in enumerate(things):
        joint = rng.choice(["and", "and", "next to", "with", "near", ""]) if index else ""
        adjective = rng.choice(ADJECTIVES) if rng.random() < 0.3 else ""
        article = "an" if (adjective or thing.text)[0] in "aeiou" else "a"
        article = "" if thing.text.endswith("s") else rng.choice([article] * 4 + ["the", ""])
        phrases += [Phrase(joint), Phrase(article), Phrase(adjective), thing]
    return [*phrases, Phrase(rng.choice(PLACES) if rng.random() < 0.35 else "")]


def _object(name: str, rng: random.Random) -> Phrase:
    thing = OBJECTS[name]
    forms = [name, thing.plural, rng.choice(thing.synonyms), rng.choice(thing.descriptions)]
    return Phrase(rng.choices(forms, [58, 10, 20, 12])[0], name)
