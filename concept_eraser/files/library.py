"""The folders of eraser files that a host lists, reads and writes."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath, PureWindowsPath

from ..concepts.lists import identity
from ..errors import EraserError
from ..gated.eraser import Eraser
from ..hosts.families import Architecture
from . import atomic
from .format import encode, load
from .header import read_header
from .names import SUFFIX, file_names


@dataclass(frozen=True)
class Library:
    """Names are relative, with forward slashes on every system. A folder's name ends in one."""

    home: Path
    """Where new files go."""
    others: Sequence[Path] = ()
    """The user's other folders."""
    shipped: Path | None = None
    """Examples that come with the pack. They are listed, but never stand in for a fit."""

    def files(self) -> dict[str, Path]:
        """Every file by name. Of two with one name, that in the earlier folder counts."""
        found: dict[str, Path] = {}
        for root in filter(None, [self.home, *self.others, self.shipped]):
            for path in _walk(root):
                found.setdefault(path.relative_to(root).as_posix(), path)
        return dict(sorted(found.items()))

    def names(self) -> list[str]:
        """What can be applied: the files, and the folders that hold any."""
        files = self.files()
        folders = {f"{p}/" for name in files for p in PurePosixPath(name).parents if p.name}
        return sorted([*files, *folders], key=str.casefold)

    def resolve(self, name: str) -> dict[str, Path]:
        """The file with this name, or the files in this folder. Only listed files are reachable."""
        written = PureWindowsPath(name)  # Reads both kinds of slash, so workflows travel.
        if written.anchor or ".." in written.parts:
            raise EraserError(
                f"The eraser name '{name}' leads outside the erasers folder. Put the file in "
                "models/erasers and pick it from the list."
            )
        wanted = "/".join(written.parts)
        found = {n: p for n, p in self.files().items() if f"{n}/".startswith(f"{wanted}/")}
        if not found:
            raise EraserError(
                f"The eraser '{name}' was not found. Put its {SUFFIX} file in models/erasers and "
                "refresh the list, or fit the concept."
            )
        return found

    def stamp(self, name: str | None) -> list[tuple[str, int, int]]:
        """Changes whenever what `select` gives may have: for this name, or with None for any."""
        files = self.files() if name is None else self.resolve(name)
        stats = {file: path.stat() for file, path in files.items() if path.exists()}
        return [(file, stat.st_size, stat.st_mtime_ns) for file, stat in stats.items()]

    def select(self, name: str, model: Architecture) -> tuple[Eraser, ...]:
        """A file's erasers, or from a folder each concept's newest for the model's family."""
        files = self.resolve(name)
        is_file = list(files) == [PureWindowsPath(name).as_posix()]
        found = [
            (eraser, file)
            for file, path in files.items()
            if is_file or read_header(path).get("family") == model.family
            for eraser in load(path)
        ]
        if not is_file:
            found.sort(key=lambda pair: pair[0].provenance.created)
            found = list({identity(pair[0].concept.name): pair for pair in found}.values())
        if not found:
            families = sorted({read_header(path).get("family") for path in files.values()})
            raise EraserError(
                f"The folder '{name}' has erasers for {', '.join(families)}, but the model is "
                f"{model}. Fit its concepts again on this model."
            )
        for eraser, file in found:
            eraser.require(model, f"'{file}'")
        return tuple(eraser for eraser, _ in found)

    def save(self, eraser: Eraser) -> str:
        """Write a new file, and return its name."""
        names = file_names(eraser.concept.name, eraser.architecture.family)
        elsewhere = list(filter(None, [*self.others, self.shipped]))
        free = (name for name in names if not any((root / name).exists() for root in elsewhere))
        try:
            self.home.mkdir(parents=True, exist_ok=True)
            return atomic.create(self.home, free, encode([eraser])).name
        except OSError as error:
            raise self._unwritable(error) from error

    def require_writable(self) -> None:
        """Find out before a long fit, rather than after it."""
        try:
            self.home.mkdir(parents=True, exist_ok=True)
            atomic.rehearse(self.home)
        except OSError as error:
            raise self._unwritable(error) from error

    def _unwritable(self, error: OSError) -> EraserError:
        return EraserError(
            f"Cannot write to {self.home}: {error.strerror or error}. Free some disk space or make "
            "the folder writable, then run again. No existing file was changed."
        )


def _walk(root: Path) -> Iterator[Path]:
    visited = set()
    for folder, subfolders, files in os.walk(root, followlinks=True):
        visited.add(os.path.realpath(folder))
        subfolders[:] = sorted(
            name
            for name in subfolders
            if not name.startswith(".") and os.path.realpath(Path(folder, name)) not in visited
        )
        for name in files:
            # macOS leaves a hidden "._" twin of each file on other systems' drives.
            if name.lower().endswith(SUFFIX) and not name.startswith("."):
                yield Path(folder, name)
