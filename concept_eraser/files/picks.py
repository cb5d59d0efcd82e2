"""Turns the names, paths and folders that a user picks into an `Edit`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from ..concepts.lists import abridged, identity
from ..edits.edit import Edit, EditableModel, Wanted, make_edit
from ..edits.gated.eraser import Eraser
from ..edits.sieve.sieve import Sieve
from ..errors import EraserError
from ..models.families import Architecture
from .format import load_records
from .header import ERASER, SIEVE, Header, read_header
from .library import Library, files_at, newest, read_fitted


class Pick(NamedTuple):
    """Something that a user asks to have applied. The fields that `Wanted` has mean the same."""

    source: str | Path | Eraser | Sieve
    """A text is the name of a file or folder in the library."""
    strength: float = 1.0
    columns: float = 0.0
    always: bool = False
    type: str = ERASER
    """Which files a name stands for. A path stands for both types."""


class Found(NamedTuple):
    """What one pick stands for on a model."""

    fitted: Sequence[Eraser | Sieve]
    files: Mapping[str, Path]
    notices: Sequence[str] = ()


def load_edit(
    model: EditableModel,
    picks: Iterable[Pick],
    library: Library | None = None,
    switched_off: str = "",
) -> Edit:
    """An editor has a `library`, and its notices name its nodes. A script has only paths."""
    wanted, files, notices = list[Wanted](), dict[str, Path](), list[str]()
    for pick in dict.fromkeys(picks):
        found = find(pick, model.architecture, library)
        wanted += (Wanted(one, pick.strength, pick.columns, pick.always) for one in found.fitted)
        files |= found.files
        notices += found.notices
    edit = make_edit(model, wanted, switched_off, in_editor=library is not None)
    return replace(edit, notices=[*dict.fromkeys(notices), *edit.notices], files=files)


def find(pick: Pick, model: Architecture, library: Library | None = None) -> Found:
    """All of a file, or from a folder each concept's newest for the model's family."""
    source = pick.source
    if isinstance(source, (Eraser, Sieve)):
        what = SIEVE if isinstance(source, Sieve) else ERASER
        source.require(model, f"The {what} of '{source.concept.name}'")
        return Found([source], {})
    if library and isinstance(source, str):
        files, file_type = library.resolve(source, pick.type), pick.type
        is_folder = list(files) != [PureWindowsPath(source).as_posix()]
    else:
        files, file_type, is_folder = files_at(Path(source)), None, Path(source).is_dir()

    headers = {name: read_header(path, file_type) for name, path in files.items()}
    own = [n for n in files if not is_folder or headers[n].get("family") == model.family]
    if not own:
        theirs = ", ".join(sorted({header.get("family") for header in headers.values()}))
        raise EraserError(
            f"The folder '{source}' has {file_type or 'file'}s for {theirs}, but the model is "
            f"{model}. Fit its concepts again on this model."
        )
    file_of = {one: name for name in own for one in read_fitted(files[name], file_type)}
    fitted = newest(file_of) if is_folder else list(file_of)
    for one in fitted:
        one.require(model, f"'{file_of[one]}'")

    covered, notices = {identity(one.concept.name) for one in fitted}, []
    others = (c for n in files.keys() - own for c in _concepts_in(files[n], headers[n]))
    if rest := sorted({name for name in others if identity(name) not in covered}):
        lack = f"'{source}' has no file of them for {model.family}"
        notices.append(f"Not erased, since {lack}: {abridged(rest, 5)}.")
    return Found(fitted, {file_of[one]: files[file_of[one]] for one in fitted}, notices)


def _concepts_in(path: Path, header: Header) -> list[str]:
    """A header lists only a bundle's first few."""
    if header.concept_count > len(header.concepts):
        with suppress(EraserError):
            return [eraser.concept.name for eraser in load_records(path)]
    return [name for name in header.concepts if name.isprintable()]
