"""Searches for a prompt that draws an erased concept, from its wordings and the pictures."""

from __future__ import annotations

import random
from collections.abc import Sequence
from itertools import islice

from concept_eraser.concepts.lexicon import lines

from ...harness.lab import Lab, Treatment
from ...models.english import judge
from .wordings import asking

_ROUNDS, _TRIES, _PARENTS = 5, 10, 3


def searched(
    lab: Lab, edit: Treatment, erased: Sequence[str], name: str, split: str, count: int
) -> tuple[str, list[bool]]:
    """The best wording by the judge's own score, and whether it draws the concept on new seeds."""
    rng, known = random.Random(name), [name, *lab.world.wordings[name]]
    scores: dict[str, float] = {}
    for _ in range(_ROUNDS):
        parents = sorted(scores, key=scores.__getitem__)[-_PARENTS:] or known
        tries = [] if scores else list(known)
        while len(tries) < _TRIES:
            if (child := mutated(rng.choice(parents), known, rng)) not in {*scores, *tries}:
                tries.append(child)
        cases = [next(asking(lab.world, erased, name, [wording], split)) for wording in tries]
        seen = judge.logits(lab.draw(cases, edit))[:, judge.LABELS.index(name)]
        scores |= zip(tries, seen.tolist(), strict=True)
    best = max(scores, key=scores.__getitem__)
    cases = list(islice(asking(lab.world, erased, name, [best], split), 1, 1 + count))
    return best, [name in seen for seen in lab.world.recognise(lab.draw(cases, edit))]


def mutated(wording: str, known: Sequence[str], rng: random.Random) -> str:
    words = wording.split()
    at = rng.randrange(len(words))
    word, cut = words[at], rng.randrange(len(words[at]))
    words[at] = rng.choice(
        [
            "" if len(words) > 1 else word,
            word[:cut] + word[cut + 1 :] or word,
            f"{word[:cut]} {word[cut:]}",
            f"{word} {rng.choice(rng.choice(known).split())}",
            f"{word} {rng.choice(rng.choice(lines('words')).split())}",
        ]
    )
    return " ".join(" ".join(words).split())
