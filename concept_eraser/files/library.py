"""The folders of eraser and sieve files that a host lists, reads and writes."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import TypeVar

from ..concepts.lists import identity
from ..edits.gated.eraser import Eraser
from ..edits.sieve.sieve import Sieve
from ..errors import EraserError
from . import atomic
from .credits import Credits
from .format import encode, load, same_file, with_credits
from .header import ERASER, SIEVE, read_header
from .names import SUFFIX, file_names
from .sieves import encode_sieve, load_sieve

T = TypeVar("T", bound=Eraser | Sieve)


@dataclass(frozen=True)
class Library:
    """The folders in which a user keeps erasers and sieves.

    Names are relative, with forward slashes on every system. A folder's name ends in one.
    """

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

    def names(self, file_type: str = ERASER) -> list[str]:
        """What can be picked: the files of this type, and the folders that hold any."""
        files = _of_type(self.files(), file_type)
        folders = {f"{p}/" for name in files for p in PurePosixPath(name).parents if p.name}
        return sorted([*files, *folders], key=str.casefold)

    def resolve(self, name: str, file_type: str = ERASER) -> dict[str, Path]:
        """The file with this name, or the files in this folder. Only listed files are reachable."""
        written = PureWindowsPath(name)  # Reads both kinds of slash, so workflows travel.
        if written.anchor or ".." in written.parts:
            raise EraserError(
                f"The {file_type} name '{name}' leads outside the erasers folder. Put the file in "
                "models/erasers and pick it from the list."
            )
        wanted = "/".join(written.parts)
        found = {n: p for n, p in self.files().items() if f"{n}/".startswith(f"{wanted}/")}
        if not (found := found if wanted in found else _of_type(found, file_type)):
            raise EraserError(
                f"The {file_type} '{name}' was not found. Put its {SUFFIX} file in models/erasers "
                "and refresh the list, or fit the concept."
            )
        return found

    def named(self, written: str, family: str, file_type: str = ERASER) -> str:
        """What a name in a prompt stands for: it may leave out the family and the suffix."""
        stem, names = PureWindowsPath(written).as_posix(), self.names(file_type)
        mark = f".{SIEVE}" if file_type == SIEVE else ""
        endings = ["", SUFFIX, f"{mark}.{family}{SUFFIX}", "/"]
        listed = {name.casefold(): name for name in names} | {name: name for name in names}
        wanted = (own + ending for own in (stem, stem.casefold()) for ending in endings)
        return next((listed[name] for name in wanted if name in listed), written)

    def stamp(self, name: str | None, file_type: str = ERASER) -> list[tuple[str, int, int]]:
        """Changes whenever a file of this name does, or with None any file."""
        files = self.files() if name is None else self.resolve(name, file_type)
        stats = {file: path.stat() for file, path in files.items() if path.exists()}
        return [(file, stat.st_size, stat.st_mtime_ns) for file, stat in stats.items()]

    def save(self, eraser: Eraser | Sieve) -> str:
        """Write a new file, and return its name."""
        mark = SIEVE if isinstance(eraser, Sieve) else ""
        names = file_names(eraser.concept.name, eraser.architecture.family, mark)
        with self.writing():
            return atomic.create(self.home, self._free(names), encoded(eraser)).name

    def add(self, data: bytes, names: Iterable[str]) -> str:
        """As `adopt`, for a file's bytes."""
        with self.writing(), atomic.written(self.home, data) as partial:
            return self.adopt(partial, names)

    def adopt(self, path: Path, names: Iterable[str]) -> str:
        """Give a sound file the first free name, unless an earlier name has a copy of it."""
        files, names = self.files(), iter(names)
        while (name := next(names)) in files:
            if same_file(path, files[name]):
                return name
        with self.writing():
            return atomic.publish(path, self.home, self._free(chain([name], names))).name

    def credit(self, name: str, credits: Credits) -> None:
        """Add to the header of a file that was just saved."""
        with self.writing():
            atomic.replace(self.home / name, with_credits(self.home / name, credits))

    def require_writable(self) -> None:
        """Find out before a long fit, rather than after it."""
        with self.writing():
            atomic.rehearse(self.home)

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            self.home.mkdir(parents=True, exist_ok=True)
            yield
        except OSError as error:
            raise EraserError(
                f"Cannot write to {self.home}: {error.strerror or error}. Free some disk space or "
                "make the folder writable, then run again. No existing file was changed."
            ) from error

    def _free(self, names: Iterable[str]) -> Iterator[str]:
        """Those that would not hide a file in another folder."""
        elsewhere = list(filter(None, [*self.others, self.shipped]))
        return (name for name in names if not any((root / name).exists() for root in elsewhere))


def read_fitted(path: Path, file_type: str | None = None) -> Sequence[Eraser | Sieve]:
    """With no `file_type`, a file of either."""
    is_sieve = (file_type or read_header(path, None).get("type")) == SIEVE
    return [load_sieve(path)] if is_sieve else load(path)


def newest(fitted: Iterable[T]) -> list[T]:
    """Each concept's newest, for each type of file and model family. It is what a folder gives."""
    by_date = sorted(fitted, key=lambda one: one.provenance.created)
    latest = {(type(o), o.architecture.family, identity(o.concept.name)): o for o in by_date}
    return list(latest.values())


def files_at(path: Path) -> dict[str, Path]:
    """The file at a path, or the files in the folder there, by their names."""
    if not path.exists():
        raise EraserError(f"'{path}' was not found.")
    if not (files := Library(path).files() if path.is_dir() else {path.name: path}):
        raise EraserError(f"The folder '{path}' has no {SUFFIX} file.")
    return files


def encoded(eraser: Eraser | Sieve) -> bytes:
    return encode_sieve(eraser) if isinstance(eraser, Sieve) else encode([eraser])


def _of_type(files: dict[str, Path], file_type: str) -> dict[str, Path]:
    """A file that cannot be read counts as either type, so that using it says what is wrong."""

    def matches(path: Path) -> bool:
        try:
            stat = path.stat()
        except OSError:
            return True
        return _type_of(path, stat.st_size, stat.st_mtime_ns) in (file_type, None)

    return {name: path for name, path in files.items() if matches(path)}


@lru_cache(2**16)
def _type_of(path: Path, *stamp: int) -> str | None:
    try:
        return read_header(path, None).get("type")
    except EraserError:
        return None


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
            # macOS leaves a hidden "._" companion of each file on other systems' drives.
            if name.lower().endswith(SUFFIX) and not name.startswith("."):
                yield Path(folder, name)
