"""What ComfyUI's server offers a node: model folders, a progress bar, Cancel and messages."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import comfy.model_management
import comfy.utils
import folder_paths
import server

from ...files.library import Library
from ...files.names import SUFFIX
from ...progress import Progress, Status

_FOLDER = "erasers"
_SHIPPED = Path(__file__).parents[3] / "models" / _FOLDER


def register_folders() -> None:
    """Add our folders to any that extra_model_paths.yaml names."""
    home = Path(folder_paths.models_dir, _FOLDER)
    with suppress(OSError):  # A read-only install can still apply erasers.
        home.mkdir(parents=True, exist_ok=True)
    for folder in (home, _SHIPPED):
        folder_paths.add_model_folder_path(_FOLDER, str(folder))
    folder_paths.folder_names_and_paths[_FOLDER][1].add(SUFFIX)


def library() -> Library:
    home = Path(folder_paths.models_dir, _FOLDER)
    folders = map(Path, folder_paths.get_folder_paths(_FOLDER))
    return Library(home, [folder for folder in folders if folder not in (home, _SHIPPED)], _SHIPPED)


def lora_folder() -> Path:
    return Path(folder_paths.get_folder_paths("loras")[0])


def progress_bar() -> Progress:
    bar = comfy.utils.ProgressBar(1)

    def progress(done: int, total: int) -> None:
        comfy.model_management.throw_exception_if_processing_interrupted()
        bar.update_absolute(done, total)

    return progress


def tell(node_id: str | None, text: str) -> None:
    """Show a notice on the node, or clear it with an empty text."""
    if text:
        logging.warning("Concept Eraser: %s", text)
    _show(node_id, text)


@contextmanager
def status_line(node_id: str | None) -> Iterator[Status]:
    """A line of text on the node, for the length of the block."""
    try:
        yield partial(_show, node_id)
    finally:
        _show(node_id, "")


def _show(node_id: str | None, text: str) -> None:
    running = getattr(server.PromptServer, "instance", None)
    if running is not None and node_id is not None:
        running.send_progress_text(text, node_id)
