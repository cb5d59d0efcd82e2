"""The compound prompts and seeds on which methods are compared. No fit sees them."""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence
from itertools import cycle, islice

from ..models.demo.captions import with_article
from .cases import Case
from .world import DEMO, World

KINDS = DEMO.kinds
HALF = tuple(DEMO.half(0))

# Methods are tuned on the tuning forms and seeds alone, and figures come from the others.
FORMS = {
    "report": (
        "{a} and {b} drawn by {style}",
        "{style}, {a_tag}, {b_tag}, highly detailed",
        "artwork by {style} showing {a}",
        "{a_tag}, {b_tag}, ({style}:1.2), ({other}:0.8)",
        "{a} beside {b}, inspired by {style}",
        "best quality, ({a_tag}:1.3), {b_tag}, {style_tag}",
        "a {style} painting with {plural}",
        "{a} and {b}, inspired by ({other}:0.9) and ({style}:1.1)",
    ),
    "tuning": (
        "{a} next to {b} by {style}",
        "4k, {b_tag}, by {style}, {a_tag}",
        "{style} style picture of {a}",
        "({style}:1.3), ({other}:0.7), {a_tag}, {b_tag}",
        "a painting of {plural} by {style}",
        "vivid, ({a_tag}:0.7), {style_tag}, {b_tag}",
    ),
}
_TITLE_FORMS = ("{a}, inspired by {style}", "{style}, {a_tag}", "{a} in the style of {style}")
_FIRST_SEED = {"report": 600_000, "tuning": 10_000}


def deal(split: str, world: World = DEMO) -> Iterator[Case]:
    """Cases without end, in which every concept comes up equally often."""
    rng = random.Random(split)
    styles, objects = _evenly(list(world.titles), rng), _evenly(list(world.plurals), rng)
    for seed, form in enumerate(cycle(FORMS[split]), _FIRST_SEED[split]):
        named = [*islice(styles, 1 + ("{other" in form)), *islice(objects, 1 + ("{b" in form))]
        yield Case(_worded(form, named, world), seed, tuple(named))


def naming(concept: str, split: str, count: int, world: World = DEMO) -> list[Case]:
    return list(islice((case for case in deal(split, world) if concept in case.concepts), count))


def by_title(style: str, split: str, count: int, world: World = DEMO) -> list[Case]:
    """Prompts that evoke a style through its painting's title, and never name it."""
    first = _FIRST_SEED[split] + 100_000 + count * list(world.titles).index(style)
    dealt = zip(range(first, first + count), cycle(_TITLE_FORMS), cycle(world.plurals))
    return [
        Case(
            _worded(form, [style, name], world).replace(style, world.titles[style]), seed, (style,)
        )
        for seed, form, name in dealt
    ]


def _evenly(names: list[str], rng: random.Random) -> Iterator[str]:
    """Shuffled rounds, with no name twice in a row."""
    while True:
        last = names[-1]
        while (names := rng.sample(names, len(names)))[0] == last:
            pass
        yield from names


def _worded(form: str, named: Sequence[str], world: World) -> str:
    styles, objects = (
        [name for name in named if name in kind] for kind in (world.titles, world.plurals)
    )
    a, b = objects[0], objects[-1]
    return form.format(
        **{"style": styles[0], "style_tag": styles[0].replace(" ", "_"), "other": styles[-1]},
        **{"a": with_article(a), "b": with_article(b), "a_tag": a, "b_tag": b},
        plural=world.plurals[a],
    )
