"""The prompts and seeds that erasers are judged on, and the settings that they are fitted with."""

from __future__ import annotations

import random
from collections.abc import Sequence
from typing import NamedTuple

from concept_eraser.demo.world import OBJECTS, STYLES

from ..models.demo.captions import with_article

# Settings are chosen on the tuning forms and seeds alone, and figures come from the others.
# No fit sees either.
_FORMS = {
    "report": (
        "{a} and {b} drawn by {style}",
        "artwork by {style} showing {a}",
        "{style}, {a_tag}, {b_tag}, highly detailed",
        "a {style} painting with {a}",
        "{a} beside {b}, inspired by {style}",
        "best quality, {a_tag}, {style} style",
    ),
    "tuning": (
        "{a} next to {b} by {style}",
        "{style} style picture of {a}",
        "4k, {b_tag}, by {style}, {a_tag}",
        "a painting of {a} by {style}",
    ),
}
_FIRST_SEED = {"report": 500_000, "tuning": 1_000}
_PLAIN = "real photograph"

SETTINGS = {
    "style": {
        "pool": ", ".join(STYLES),
        "templates": "An image in the style of {}\n"
        "an apple and a kite in the style of {}\n"
        "{}, egg, lemon",
        "tau1": 1.75,
    },
    "object": {
        "pool": ", ".join(OBJECTS),
        "templates": "A photo of {}\n{} in the style of Ada Lune\nCy Verlo, {}",
        "tau1": 1.5,
    },
}
"""For the demo model, which knows none of the names in the shipped pools but its own objects."""


class Case(NamedTuple):
    prompt: str
    seed: int
    concepts: tuple[str, ...]
    """What the judge should see, if nothing is erased."""


def cases(split: str = "report", styles: Sequence[str] = (*STYLES, _PLAIN)) -> list[Case]:
    """Every form in every style and in none, with the objects dealt out evenly."""
    rng, waiting, dealt = random.Random(split), list[str](), list[Case]()
    for style in styles:
        for form in _FORMS[split]:
            wanted = 2 if "{b" in form else 1
            if len(waiting) < wanted:
                waiting = rng.sample([name for name in OBJECTS if name not in waiting], 7) + waiting
            objects = [waiting.pop() for _ in range(wanted)]
            a, b = objects[0], objects[-1]
            prompt = form.format(
                style=style, a=with_article(a), b=with_article(b), a_tag=a, b_tag=b
            )
            shown = (*objects, *([style] if style in STYLES else []))
            dealt.append(Case(prompt, _FIRST_SEED[split] + len(dealt), shown))
    return dealt
