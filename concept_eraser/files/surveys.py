"""Says which of a user's pictures show which concepts, and takes their word on them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..concepts.lists import abridged, identity
from ..edits.gated.eraser import Eraser
from ..edits.sieve.sieve import Sieve
from ..edits.subjects import subject_of
from ..errors import EraserError
from ..looks.image_model import square
from ..looks.lookout import Lookout, Sighting
from ..progress import Progress, no_progress
from .lookouts import lookout_for
from .marks import MOST as MOST_MARKS
from .marks import Marks
from .pictures import Given, Sources, given_pictures, opened

MOST = 100_000
_AT_ONCE = 8


@dataclass(frozen=True)
class Shown:
    """What one picture shows."""

    path: str
    """Of its file. A picture that came without one has its place among the others, from 1."""
    seen: tuple[str, ...]
    sure: tuple[str, ...]
    """Those of them that are certain enough for house rules to withhold it."""

    def __str__(self) -> str:
        names = [name + " (surely)" * (name in self.sure) for name in self.seen]
        return f"{self.path}: {abridged(names, 8) or 'nothing'}"


@dataclass(frozen=True)
class Survey:
    """What some pictures show."""

    pictures: tuple[Shown, ...]
    unproven: tuple[str, ...]
    """The concepts whose looks are not proven. That they were not seen says little."""
    warnings: tuple[str, ...]
    """They name the files that were left out."""

    @property
    def summary(self) -> str:
        hits, count = sum(bool(one.seen) for one in self.pictures), len(self.pictures)
        text = f"A listed concept was seen in {hits:,} of {count:,} picture{'s' * (count != 1)}."
        doubt = f" These looks are not proven, and may miss a lot: {abridged(self.unproven, 5)}."
        return text + doubt * bool(self.unproven)


def listed_pictures(sources: Sources) -> list[Given]:
    """It reads none of them yet, so that a wrong path is told before the image model is loaded."""
    if not (given := list(given_pictures(sources))):
        raise EraserError("There are no pictures to look at. Give JPEG, PNG or WebP files.")
    if len(given) > MOST:
        raise EraserError(f"There are {len(given):,} pictures, and the limit is {MOST:,}.")
    return given


def survey(lookout: Lookout, given: list[Given], progress: Progress = no_progress) -> Survey:
    notes: list[str] = []
    shown = [Shown(path, s.seen, s.sure) for path, s in _sightings(lookout, given, notes, progress)]
    unproven = tuple(name for name in lookout.kinds if name not in lookout.proven)
    return Survey(tuple(shown), unproven, tuple(notes))


def mark_pictures(
    fitted: Sequence[Eraser | Sieve], concept: str, given: list[Given], shows: bool | None,
    folder: Path,
) -> tuple[int, list[str]]:  # fmt: skip
    """It returns how many were marked, and what was left out. `concept` picks one of several."""

    def is_meant(one: Eraser | Sieve) -> bool:
        return identity(concept) in map(identity, ["", subject_of(one), *one.concept.names])

    if len(meant := {subject_of(one): one for one in filter(is_meant, fitted)}) != 1:
        every = abridged(list(dict.fromkeys(map(subject_of, fitted))), 5)
        raise EraserError(f"Say which concept the marks are for. The files have: {every}.")
    if len(given) > MOST_MARKS:
        raise EraserError(
            f"There are {len(given):,} pictures, and a look takes {MOST_MARKS} marks."
        )
    ((name, one),), notes = meant.items(), list[str]()
    found = [
        sighting.features for _, sighting in _sightings(lookout_for([one], folder), given, notes)
    ]
    Marks(folder).set(name, found, shows)
    return len(found), notes


def _sightings(
    lookout: Lookout, given: list[Given], notes: list[str], progress: Progress = no_progress
) -> Iterator[tuple[str, Sighting]]:
    """Only a few pictures are in memory at a time. What cannot be read is added to `notes`."""
    for start in range(0, len(given), _AT_ONCE):
        squares = {}
        for number, source in enumerate(given[start : start + _AT_ONCE], start + 1):
            path = str(source if isinstance(source, Path) else number)
            try:
                squares[number, path] = square(opened(source))
            except EraserError as error:
                notes.append(f"Left out '{path}': {error}.")
        if squares:
            paths = (path for _, path in squares)
            yield from zip(paths, lookout.see(list(squares.values())), strict=True)
        progress(min(start + _AT_ONCE, len(given)), len(given))
    if len(notes) == len(given):
        raise EraserError(f"No picture could be read. {abridged(notes, 3, separator=' ')}")
