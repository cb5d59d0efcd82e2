"""Remembers what checks found on checkpoints that an eraser was not fitted on.

The notes lie beside the files, and never in them, since a verdict in a file is its maker's claim.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from ..edits.gated.eraser import Eraser
from ..edits.sieve.sieve import Sieve
from ..edits.verdict import ERASED, POOR
from ..models.fingerprint import digest
from .folders import stamp_of

FOLDER = ".checked"


def remember(folder: Path, checkpoint: str, verdicts: Mapping[Eraser | Sieve, str]) -> None:
    """A folder that cannot be written only means that the warning stays."""
    foreign = {one: v for one, v in verdicts.items() if one.provenance.checkpoint != checkpoint}
    if checkpoint and foreign:
        with suppress(OSError):
            (folder / FOLDER).mkdir(parents=True, exist_ok=True)
            with _notes_in(folder, checkpoint).open("a", encoding="ascii") as file:
                file.writelines(f"{identity_of(one)} {v}\n" for one, v in foreign.items())


def recalled(
    folders: Iterable[Path], checkpoint: str, fitted: Iterable[Eraser | Sieve]
) -> dict[Eraser | Sieve, str]:
    """The latest verdict on this checkpoint, for those that have one."""
    noted: dict[str, str] = {}
    for folder in dict.fromkeys(folders) if checkpoint else ():
        with suppress(OSError, ValueError):
            lines = _notes_in(folder, checkpoint).read_text("ascii").splitlines()
            noted.update(line.partition(" ")[::2] for line in lines)
    foreign = (one for one in fitted if noted and one.provenance.checkpoint != checkpoint)
    return {one: v for one in foreign if (v := noted.get(identity_of(one), "")) in (ERASED, *POOR)}


def checks_stamp(folder: Path) -> list[tuple[int, ...]]:
    """Changes whenever a check is remembered."""
    return [stamp_of(path) for path in sorted((folder / FOLDER).glob("*"))]


def _notes_in(folder: Path, checkpoint: str) -> Path:
    return folder / FOLDER / f"{checkpoint}.txt"


def identity_of(one: Eraser | Sieve) -> str:
    """It is the same in any file or bundle, and differs for any refit."""
    first = one.layers.get(min(one.layers, default=""))
    return digest([one.concept.names, one.provenance.created, first])
