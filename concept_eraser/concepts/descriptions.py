"""Gives each line of the setting `descriptions` to the concept that it describes."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence

from ..errors import EraserError
from .lists import Concept, identity
from .naming import surnames_of
from .words import phrase_of

_COLON = re.compile(r"[:\t\N{FULLWIDTH COLON}]")


def described(lines: Sequence[str], concepts: Sequence[Concept]) -> dict[Concept, list[str]]:
    """A line may start with any of a concept's names, or with a surname that only it has."""
    owners: dict[str, set[Concept]] = defaultdict(set)
    for concept in concepts if lines else ():
        for surname in (s for name in concept.names for s in surnames_of(name, "person")):
            owners[identity(surname)].add(concept)
    owners |= {identity(name): {concept} for concept in concepts for name in concept.names}
    found: dict[Concept, list[str]] = defaultdict(list)
    for line in lines:
        splits = ((line[: at.start()], line[at.end() :]) for at in _COLON.finditer(line))
        known = ((owners.get(identity(name.strip(' "')), ()), rest) for name, rest in splits)
        own, text = next((pair for pair in known if len(pair[0]) == 1), (set(concepts), line))
        if len(own) > 1:
            raise EraserError(
                f"The description {line[:60]!r} does not say which concept it describes. Start it "
                f"with one of the list's names and a colon, as in '{concepts[0].name}: ...'."
            )
        if not phrase_of(text):
            raise EraserError(f"The description {line[:60]!r} has no words. Add some, or drop it.")
        found[next(iter(own))].append(" ".join(text.split()).strip('"'))
    return dict(found)
