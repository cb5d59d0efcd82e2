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
from ..concept_eraser.files.picks import Pick, load_edit
from ..concept_eraser.hosts.comfyui import services
from ..concept_eraser.hosts.comfyui.model import ComfyModel
from .sockets import SieveSocket

NONE = "none"


def name_input(file_type: str) -> io.Input:
    return io.Combo.Input(
        f"{file_type}_name",
        options=[NONE, *services.library().names(file_type)],
        tooltip="A file in models/erasers, or a folder there for all its concepts.",
    )


def picked_edit(
    model: Any, file_type: str, name: str, linked: Sequence[Eraser | Sieve] | None,
    strength: float = 1.0, columns: float = 0.0, switched_off: str = "",
) -> Edit:  # fmt: skip
    """What a node's socket and its name widget give together. Its notices go to the log."""
    sources: list[Eraser | Sieve | str] = [*(linked or ()), *([] if name == NONE else [name])]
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


def shown(model: Any, notices: Sequence[str]) -> dict[str, Any]:
    """What Apply and Merge tell the user, and their cards."""
    own = ComfyModel(model)
    about = {"family": own.architecture.family, "checkpoint": own.checkpoint()}
    return {"text": notices, "model": [about]}


def validate_name(name: str | None, file_type: str) -> bool | str:
    """Replaces ComfyUI's check against the list, which would not say what to do."""
    if name not in (None, NONE):
        try:
            services.library().resolve(str(name), file_type)
        except EraserError as error:
            return str(error)
    return True


def stamp(name: str | None, file_type: str) -> str:
    # A name that comes over a link is not known yet, so any file may matter.
    library = services.library()
    return "" if name == NONE else str([library.stamp(name, file_type), checks_stamp(library.home)])


class SieveNode(io.ComfyNode):
    """It has the inputs `sieve_name` and `sieve`."""

    @classmethod
    def validate_inputs(cls, sieve_name: str | None) -> bool | str:
        return validate_name(sieve_name, SIEVE)

    @classmethod
    def fingerprint_inputs(cls, sieve_name: str | None = None, **_: Any) -> str:
        return stamp(sieve_name, SIEVE)


def sieve_socket() -> io.Input:
    return SieveSocket.Input(
        "sieve", optional=True, tooltip="From Fit Concept Sieve. With a name too, both apply."
    )
