"""What the nodes that pick a file from the library share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from comfy_api.latest import io

from ..concept_eraser.edits.edit import Edit
from ..concept_eraser.edits.gated.eraser import Eraser
from ..concept_eraser.edits.sieve.sieve import Sieve
from ..concept_eraser.errors import EraserError
from ..concept_eraser.files.checks import checks_stamp
from ..concept_eraser.files.header import SIEVE
from ..concept_eraser.files.marks import Marks
from ..concept_eraser.files.picks import Pick, load_edit
from ..concept_eraser.hosts.comfyui import services
from ..concept_eraser.hosts.comfyui.model import ComfyModel
from .sockets import SieveSocket
from .widgets import folded

NONE = "none"
_MOST_FILES = 200


def name_input(file_type: str) -> io.Input:
    return io.Combo.Input(
        f"{file_type}_name",
        options=[NONE, *services.library().names(file_type)],
        tooltip="A file in models/erasers, or a folder there for all its concepts.",
    )


def more_input() -> io.Input:
    more = io.String.Input(
        "more_files",
        default="",
        optional=True,
        tooltip="Further files or folders, with | between them. Dropping several fills it in.",
    )
    return folded(more)


def names_in(name: str | None, more_files: str | None) -> list[str]:
    names = [each for each in [name, *map(str.strip, str(more_files or "").split("|"))] if each]
    if len(names) > _MOST_FILES:
        raise EraserError(
            f"A node takes at most {_MOST_FILES} files. Put them in a folder or a bundle."
        )
    return [each for each in dict.fromkeys(names) if each != NONE]


def picked_edit(
    model: Any, file_type: str, name: str, linked: Sequence[Eraser | Sieve] | None,
    strength: float = 1.0, columns: float = 0.0, switched_off: str = "", more_files: str = "",
) -> Edit:  # fmt: skip
    """What a node's socket and its name widget give together. Its notices go to the log."""
    sources: list[Eraser | Sieve | str] = [*(linked or ()), *names_in(name, more_files)]
    if linked is not None and not sources:
        raise EraserError(
            "The node that is connected made no eraser, so nothing would be erased. Its report "
            "says why."
        )
    if not sources:
        raise EraserError(
            f"No {file_type} was given. Pick a file in {file_type}_name, or connect Fit Concept "
            f"{file_type.title()} to the {file_type} socket."
        )
    picks = [Pick(source, strength, columns, type=file_type) for source in sources]
    edit = load_edit(ComfyModel(model), picks, services.library(), switched_off)
    services.log(edit.notices)
    return edit


def shown(
    model: Any, edit: Edit, linked: Sequence[Eraser | Sieve] | None, more: Sequence[str] = ()
) -> dict[str, Any]:
    """What Apply and Merge tell the user, and their cards. `more` are further notices."""
    about = {"family": ComfyModel(model).architecture.family, "checkpoint": edit.checkpoint}
    arrived = [{"names": e.concept.names, "verdict": e.provenance.verdict} for e in linked or ()]
    on = list(dict.fromkeys(one.concept.name for one in edit.fitted))
    text = [*edit.notices, *more]
    return {"text": text, "model": [about], "linked": arrived, "on": on}


def validate_name(name: str | None, file_type: str) -> bool | str:
    """Replaces ComfyUI's check against the list, which would not say what to do."""
    try:
        for each in names_in(name, ""):
            services.library().resolve(str(each), file_type)
    except EraserError as error:
        return str(error)
    return True


def stamp(name: str | None, file_type: str, more_files: str | None = "") -> str:
    # A name that comes over a link is not known yet, so any file may matter.
    library = services.library()
    names: Sequence[str | None] = (
        [None] if None in (name, more_files) else names_in(name, more_files)
    )
    stamps = [library.stamp(each, file_type) for each in names]
    checks = checks_stamp(library.home) if names else []
    return str([stamps, checks, Marks(library.home).stamp()])


class SieveNode(io.ComfyNode):
    """It has the inputs `sieve_name` and `sieve`, and perhaps `more_files`."""

    @classmethod
    def validate_inputs(cls, sieve_name: str | None) -> bool | str:
        return validate_name(sieve_name, SIEVE)

    @classmethod
    def fingerprint_inputs(cls, sieve_name: str | None = None, **more: Any) -> str:
        return stamp(sieve_name, SIEVE, more.get("more_files", ""))


def sieve_socket() -> io.Input:
    return SieveSocket.Input(
        "sieve", optional=True, tooltip="From Fit Concept Sieve. With a name too, both apply."
    )
