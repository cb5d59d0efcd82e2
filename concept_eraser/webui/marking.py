"""The part of the tab on which a user corrects a look."""

from __future__ import annotations

import html
from functools import partial
from pathlib import Path
from typing import Any

import gradio as gr

from ..errors import EraserError
from ..files.header import ERASER, SIEVE
from ..files.library import read_fitted
from ..files.surveys import listed_pictures, mark_pictures
from ..hosts.webui.services import library
from .accordion import picker, refreshed

_BUTTONS = {
    "fine": ("These are fine", False),
    "shows": ("These show it", True),
    "undo": ("Take their marks back", None),
}


def build(prefix: str) -> None:
    gr.Markdown(
        "If a picture was flagged wrongly, or was missed, drop it here and say so. Later jobs "
        "learn from it. Marks stay on this machine, and house rules ignore them."
    )
    picked = [
        picker(ERASER, "Eraser or bundle", f"{prefix}_marked_erasers"),
        picker(SIEVE, "Sieve", f"{prefix}_marked_sieves"),
    ]
    concept = gr.Textbox(label="Concept", info="If there are several.", elem_id=f"{prefix}_marked")
    files = gr.File(label="Pictures", file_count="multiple", elem_id=f"{prefix}_marked_pictures")
    with gr.Row():
        buttons = [
            (gr.Button(label, elem_id=f"{prefix}_mark_{name}"), shows)
            for name, (label, shows) in _BUTTONS.items()
        ]
    refresh = gr.Button("Refresh the lists", size="sm", elem_id=f"{prefix}_marked_refresh")
    said = gr.HTML(elem_id=f"{prefix}_marks_said")
    refresh.click(refreshed, outputs=picked, show_progress="hidden")
    for button, shows in buttons:
        button.click(partial(mark, shows), [*picked, concept, files], said)


def mark(shows: bool | None, erasers: Any, sieves: Any, concept: str, files: Any) -> str:
    """What to tell the user, as HTML."""
    own = library()
    try:
        names = [(n, ERASER) for n in erasers or ()] + [(n, SIEVE) for n in sieves or ()]
        paths = [path for name in names for path in own.resolve(*name).values()]
        if not (fitted := [one for path in paths for one in read_fitted(path)]):
            raise EraserError("Pick the eraser or the sieve that the marks are for.")
        given = listed_pictures([Path(getattr(file, "name", file)) for file in files or ()])
        count, notes = mark_pictures(fitted, concept or "", given, shows, own.home)
    except EraserError as error:
        return html.escape(str(error))
    done = f"Pictures {'unmarked' if shows is None else 'marked'}: {count:,}."
    return html.escape(" ".join([done, *notes]))
