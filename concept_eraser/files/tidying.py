"""Renames and removes a library's files. Nothing is ever deleted or overwritten."""

from __future__ import annotations

import re
import uuid
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from datetime import datetime
from itertools import chain
from pathlib import Path

from ..errors import EraserError
from . import atomic
from .folders import contents_of
from .library import Library, parts_of
from .names import SUFFIX, numbered, portable_names

TRASH = ".trash"
_TICKET = re.compile(r"[\d-]{19}-[0-9a-f]{8}")


def remove(library: Library, names: Sequence[str]) -> str:
    """Move files to a new folder in the trash, and return its name, which `restore` takes."""
    ticket = f"{datetime.now():%Y-%m-%d-%H-%M-%S}-{uuid.uuid4().hex[:8]}"
    for name, path in _own(library, names).items():
        root = _root(path, name)
        _move(path, root / TRASH / ticket, [name], root)
    return ticket


def trashed(library: Library) -> dict[str, list[str]]:
    """The names under each ticket, the latest first."""
    found: dict[str, list[str]] = {}
    for root in (library.home, *library.others):
        for name in contents_of(root / TRASH).files:
            ticket, _, own = name.partition("/")
            found.setdefault(ticket, []).append(own)
    return dict(sorted(((t, n) for t, n in found.items() if _TICKET.fullmatch(t)), reverse=True))


def restore(library: Library, ticket: str) -> list[str]:
    """A file whose name has since been taken gets a number."""
    if ticket not in trashed(library):
        raise EraserError("These files are no longer in the trash.")
    taken, restored = library.files(), []
    for root in (library.home, *library.others):
        for name, path in contents_of(root / TRASH / ticket).files.items():
            library.require_unreserved(root / name)
            free = (n for n in numbered(name[: -len(SUFFIX)], SUFFIX) if n not in taken)
            restored.append(
                _move(path, root, (n for n in free if not library.is_reserved(root / n)), root)
            )
    return restored


def rename(library: Library, wanted: Mapping[str, str]) -> dict[str, str]:
    """Give files other names, which may be in other folders. If one cannot be, none is."""
    new = {old: name for old, typed in wanted.items() if (name := portable(typed)) != old}
    files, taken = _own(library, list(new)), defaultdict(set)
    for name in library.files():
        taken[name.casefold()].add(name)
    for old, name in new.items():
        library.require_unreserved(_root(files[old], old) / name)
        if taken[name.casefold()] - {old}:
            raise EraserError(f"There is already a file '{name}'. Choose another name.")
        taken[name.casefold()].add(old)
    with ExitStack() as undo:
        for old, name in new.items():
            root, at = _root(files[old], old), old
            # Some drives take names that differ only in case for one.
            aside = [f"{uuid.uuid4().hex}{SUFFIX}"] * (old.casefold() == name.casefold())
            for step in (*aside, name):
                _move(root / at, root, [step], root)
                undo.callback(_move, root / step, root, [at], root)
                at = step
        undo.pop_all()
    return new


def portable(typed: str) -> str:
    """A file's name in the library, if every system can hold it."""
    *folders, file = [part.strip() for part in parts_of(typed.strip(), "file")] or [""]
    parts = [*folders, re.sub(f"(?i){re.escape(SUFFIX)}$", "", file)]
    if len(parts) > 8 or any(next(portable_names(part)) != part + SUFFIX for part in parts):
        raise EraserError(
            f"'{typed:.200}' cannot be a file's name. Use letters, digits, spaces and hyphens, "
            "and / after a folder."
        )
    return "/".join(parts) + SUFFIX


def is_shipped(library: Library, path: Path) -> bool:
    return library.shipped is not None and path.is_relative_to(library.shipped)


def _own(library: Library, names: Sequence[str]) -> dict[str, Path]:
    files = library.files()
    for name in names:
        if name not in files:
            raise EraserError(f"'{name:.200}' is not in the library.")
        if is_shipped(library, files[name]):
            raise EraserError(f"'{name}' comes with the pack, so it stays as it is.")
        library.require_unreserved(files[name])
    return {name: files[name] for name in names}


def _root(path: Path, name: str) -> Path:
    return path.parents[name.count("/")]


def _move(path: Path, folder: Path, names: Iterable[str], root: Path) -> str:
    """To the first free name. Folders under `root` that it leaves empty go too."""
    first = next(names := iter(names))
    try:
        (folder / first).parent.mkdir(parents=True, exist_ok=True)
        moved = atomic.move(path, folder, chain([first], names))
    except OSError as error:
        raise EraserError(f"Cannot move '{path.name}': {error.strerror or error}.") from error
    with suppress(OSError):
        for parent in path.parents[: len(path.relative_to(root).parts) - 1]:
            parent.rmdir()
    return moved.relative_to(folder).as_posix()
