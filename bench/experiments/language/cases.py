"""What the benchmark knows of a concept, and the sentences that it puts names in.

The spellings, near misses and lists of other things are model-written and model-labelled.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

ALIKE, PART = "name spelled alike", "name sharing a part"
WORD, INSIDE = "surname as a word", "inside another name"

SENTENCES = {
    "style": (
        "a harbour town waking up under low clouds, by {}",
        "{} painting of two sisters peeling oranges",
        "an overgrown greenhouse in the style of {}, soft light, very detailed",
        "ferry crossing at dusk, {}, muted colours, wide shot",
        "A night market as {} would have painted it.",
    ),
    "person": (
        "a candid photo of {} waiting at a laundromat",
        "{} as a lighthouse keeper, dramatic light",
        "close-up, {}, freckles of rain on the lens, 85mm",
        "an oil portrait of {}",
        "On a crowded pier, {} is reading the paper.",
    ),
    "object": (
        "a blurry snapshot of the {} behind our old school",
        "{} in thick fog, early morning, film grain",
        "children's book page, {}, crayon, bright colours",
        "my neighbour's pencil sketch of the {}",
        "Two tourists point at the {} across the square.",
    ),
}


@dataclass(frozen=True)
class Case:
    name: str
    kind: str
    short: str
    """The surname, or an object's plural."""
    typos: tuple[str, ...]
    near_misses: Mapping[str, tuple[str, ...]]
    """Sentences that do not name it, by category."""
    alone: bool = True
    """Whether a reader would take the surname alone for this concept."""
    other_things: tuple[str, ...] = ()
    """Names that hold an object's name and mean something else."""

    def spellings(self) -> list[tuple[str, str]]:
        """Each sloppy spelling, after its category."""
        words = self.name.split()
        found = [("lower case", self.name.lower()), ("capitals", self.name.upper())]
        if self.kind == "object":
            found.append(("plural", self.short))
        else:
            found += [("surname", self.short)] * self.alone
            first = self.name.removesuffix(self.short).strip()
            found.append(("Last, First", f"{self.short}, {first}"))
        tag = "_".join(words if len(words) > 1 else ["small", *words]).lower()
        found += [("run together", "".join(words)), ("run together", "".join(words).lower())]
        found += [("tag", tag), *(("typo", typo) for typo in self.typos)]
        return [(category, text) for category, text in found if text != self.name]


def groups_of(cases: Sequence[Case]) -> list[list[Case]]:
    """Disjoint groups of ten, or as few more as will do, each a mix of the kinds."""
    count, by_kind = max(1, len(cases) // 10), sorted(cases, key=lambda case: case.kind)
    return [by_kind[first::count] for first in range(count)]
