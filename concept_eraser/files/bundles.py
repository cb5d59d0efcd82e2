"""Block lists: many erasers in one file, and switching single concepts off."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..concepts.lists import identity, parse_concepts
from ..edits.gated.eraser import Eraser
from ..errors import EraserError
from .credits import Credits
from .format import encode
from .library import Fitted, Library
from .names import file_names


class Bundle(NamedTuple):
    """A saved file of many erasers."""

    file: str
    erasers: Sequence[Eraser]


def save_bundles(library: Library, erasers: Sequence[Eraser], credits: Credits) -> list[Bundle]:
    """One file for each model family, with each concept's newest eraser."""
    if not credits.title.strip():
        raise EraserError("The bundle has no title. Type one: its file is named after it.")
    by_family: dict[str, dict[str, Eraser]] = {}
    for eraser in sorted(erasers, key=lambda eraser: eraser.provenance.created):
        by_family.setdefault(eraser.architecture.family, {})[identity(eraser.concept.name)] = eraser
    lists = {f: [own[name] for name in sorted(own)] for f, own in by_family.items()}
    encoded = {family: encode(own, credits) for family, own in lists.items()}
    return [
        Bundle(library.add(data, file_names(credits.title, family)), lists[family])
        for family, data in encoded.items()
    ]


def switch_off(fitted: Sequence[Fitted], names: str) -> tuple[list[Fitted], list[str]]:
    """Those that stay on, and notices about the names."""
    off = {
        identity(n): n for concept in parse_concepts(names, "switched_off") for n in concept.names
    }
    own = [{identity(name) for name in each.concept.names} for each in fitted]
    on = [one for one, its in zip(fitted, own, strict=True) if its.isdisjoint(off)]
    known, notices = set().union(*own), []
    if unknown := [name for key, name in off.items() if key not in known]:
        notices.append(f"switched_off names what is not here: {'; '.join(unknown[:5])}.")
    if not on:
        notices.append("Every concept is switched off, so nothing is erased.")
    return on, notices
