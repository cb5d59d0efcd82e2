"""Finds the eraser and sieve files under a folder."""

from __future__ import annotations

import os
import time
from pathlib import Path
from typing import NamedTuple

from ..errors import EraserError
from .names import SUFFIX

MAX_FILES = 100_000
_SETTLED_NS = 2 * 10**9
"""Some drives keep times this coarsely, so a later change could leave a folder's as it is."""


class Contents(NamedTuple):
    """What was under a folder when it was read."""

    files: dict[str, Path]
    """By their relative names, with forward slashes on every system."""
    unreadable: list[str]
    """Folders that could not be listed."""
    changed: dict[str, int | None]
    """When each folder last changed."""
    read: int

    @property
    def is_current(self) -> bool:
        """Whether it still has these names. It asks only the folders, and not every file."""
        return all(
            _changed(folder) == then and self.read - (then or 0) > _SETTLED_NS
            for folder, then in self.changed.items()
        )


def contents_of(root: Path) -> Contents:
    found, visited = Contents({}, [], {str(root): _changed(str(root))}, time.time_ns()), set[str]()

    def note(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            found.unreadable.append(Path(error.filename).relative_to(root.parent).as_posix())

    for folder, subfolders, files in os.walk(root, onerror=note, followlinks=True):
        visited.add(os.path.realpath(folder))
        found.changed[folder], here = _changed(folder), Path(folder)
        prefix = "".join(f"{part}/" for part in here.relative_to(root).parts)
        subfolders[:] = sorted(
            name
            for name in subfolders
            if not name.startswith(".") and os.path.realpath(here / name) not in visited
        )
        found.files.update((prefix + name, here / name) for name in files if is_listed(name))
        if len(found.files) > MAX_FILES:
            raise EraserError(
                f"The folder '{root.name}' holds over {MAX_FILES:,} erasers and sieves, which is "
                "the limit. Move some out of it, or put them in bundles."
            )
    return found


def is_listed(name: str) -> bool:
    """macOS leaves a hidden "._" companion of each file on other systems' drives."""
    return name.lower().endswith(SUFFIX) and not name.startswith(".")


def stamp_of(path: Path) -> tuple[int, ...]:
    """Changes whenever the file does. It is empty if there is none."""
    try:
        stat = path.stat()
    except (OSError, ValueError):
        return ()
    return stat.st_size, stat.st_mtime_ns, stat.st_ino


def _changed(folder: str) -> int | None:
    return (stamp_of(Path(folder)) or (None, None))[1]
