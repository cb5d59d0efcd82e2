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
from ..models.families import ANY_MODEL, Architecture
from .checks import recalled
from .format import has_sections, load_records
from .header import ERASER, SIEVE, Header, read_header
from .library import Library, contents_at, newest, read_fitted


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
    lacking: Sequence[str] = ()
    """The concepts that it has only for other models."""
    unreadable: Sequence[str] = ()
    """Its folders that cannot be listed."""
    families: Sequence[str] = ()


def load_edit(
    model: EditableModel,
    picks: Iterable[Pick],
    library: Library | None = None,
    switched_off: str = "",
    checked_in: Sequence[Path] = (),
) -> Edit:
    """An editor has a `library`, and its notices name its nodes. A script has only paths.

    Earlier checks are looked for in `checked_in`, in the library, and beside the files.
    """
    wanted, files, notices = list[Wanted](), dict[str, Path](), list[str]()
    for pick in dict.fromkeys(picks):
        found = find(pick, model.architecture, library)
        wanted += (Wanted(one, pick.strength, pick.columns, pick.always) for one in found.fitted)
        files |= found.files
        if found.lacking:
            lack = f"'{pick.source}' has no file of them for {model.architecture.family}"
            notices.append(f"Not erased, since {lack}: {abridged(found.lacking, 5)}.")
        if found.unreadable:
            folders = abridged(found.unreadable, 5)
            notices.append(f"Not erased, since they cannot be read: the files in {folders}.")
    places = [*checked_in, *(path.parent for path in files.values())]
    places += [library.home] if library else []
    checked = recalled(places, model.checkpoint(), (each.fitted for each in wanted))
    edit = make_edit(model, wanted, switched_off, library is not None, checked)
    return replace(edit, notices=[*dict.fromkeys(notices), *edit.notices], files=files)


def find(pick: Pick, model: Architecture, library: Library | None = None) -> Found:
    """All of a file, or from a folder each concept's newest for the model's family."""
    source = pick.source
    if isinstance(source, (Eraser, Sieve)):
        what = SIEVE if isinstance(source, Sieve) else ERASER
        source.require(model, f"The {what} of '{source.concept.name}'")
        return Found([source], {})
    if library and isinstance(source, str):
        files = library.resolve(source, pick.type)
        is_folder = list(files) != [PureWindowsPath(source).as_posix()]
        unreadable, file_type = library.unreadable(source) if is_folder else [], pick.type
    else:
        files, unreadable, *_ = contents_at(Path(source))
        is_folder, file_type = Path(source).is_dir(), None
    if not (found := among(files, model, file_type, is_folder)).fitted:
        raise EraserError(
            f"The {'folder' if is_folder else 'bundle'} '{source}' has {file_type or 'file'}s for "
            f"{', '.join(found.families)}, but the model is {model}. Fit its concepts again on "
            "this model."
        )
    return found._replace(unreadable=unreadable)


def among(
    files: Mapping[str, Path], model: Architecture, file_type: str | None, is_folder: bool,
    lenient: bool = False,
) -> Found:  # fmt: skip
    """A folder, or a bundle of several families, may hold what is meant for other models.

    If `lenient`, so may any file.
    """
    headers = {name: read_header(path, file_type) for name, path in files.items()}
    shared = {name for name, header in headers.items() if lenient or has_sections(header)}
    suited = {model.family, ANY_MODEL.family}
    own = [n for n in files if suited & {*headers[n].families} or not (is_folder or shared)]
    file_of = {
        one: name
        for name in own
        for one in read_fitted(files[name], file_type, model.family)
        if name not in shared or one.architecture in (model, ANY_MODEL)
    }
    fitted = newest(file_of) if is_folder else list(file_of)
    for one in fitted:
        one.require(model, f"'{file_of[one]}'")
    covered = {identity(name) for one in fitted for name in one.concept.names}
    others = (c for n in shared | (files.keys() - own) for c in concepts_in(files[n], headers[n]))
    return Found(
        fitted,
        {file_of[one]: files[file_of[one]] for one in fitted},
        sorted({name for name in others if identity(name) not in covered}),
        families=sorted({family for header in headers.values() for family in header.families}),
    )


def concepts_in(path: Path, header: Header) -> list[str]:
    """A header lists only a bundle's first few."""
    if header.concept_count > len(header.concepts):
        with suppress(EraserError):
            return [eraser.concept.name for eraser in load_records(path)]
    return [name for name in header.concepts if name.isprintable()]
