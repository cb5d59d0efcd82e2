"""Reads the files and folders that a script names by their paths."""

from __future__ import annotations

from pathlib import Path

from ..concepts.lists import identity
from ..edits.gated.eraser import Eraser
from ..edits.sieve.sieve import Sieve
from ..errors import EraserError
from .header import GloceFileError, read_header
from .library import Library, read_fitted
from .names import SUFFIX


def files_at(path: Path) -> list[Path]:
    if not path.exists():
        raise EraserError(f"'{path}' was not found.")
    files = list(Library(path).files().values()) if path.is_dir() else [path]
    if not files:
        raise EraserError(f"The folder '{path}' has no {SUFFIX} file.")
    return files


def read_file(path: Path) -> list[Eraser | Sieve]:
    try:
        return list(read_fitted(path, read_header(path, None).get("type")))
    except GloceFileError:
        raise GloceFileError(
            f"'{path.name}' was made by the GLoCE authors' code, and does not say what it erases "
            "or for which model. Convert it with `concept-eraser import`."
        ) from None


def read_path(path: Path) -> list[Eraser | Sieve]:
    """A file's contents. Of a folder, each concept's newest for each family."""
    found = [one for file in files_at(path) for one in read_file(file)]
    if not path.is_dir():
        return found
    newest = {
        (type(one), one.architecture.family, identity(one.concept.name)): one
        for one in sorted(found, key=lambda one: one.provenance.created)
    }
    return list(newest.values())
