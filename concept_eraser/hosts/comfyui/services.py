"""What ComfyUI's server offers a node: model folders, a progress bar, Cancel and messages."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import comfy.model_management
import comfy.utils
import folder_paths
import server

from ...files.library import Library
from ...files.names import SUFFIX
from ...looks import image_model, model_files
from ...progress import Progress, Status
from ...rules.book import RuleBook
from ...rules.job import Job
from ...rules.rules import Rules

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
    image_model.SOURCE.folder = Path(folder_paths.models_dir, model_files.NAME)
    image_model.SOURCE.device = comfy.model_management.get_torch_device


def library() -> Library:
    home, *others, shipped = _folders()
    return Library(home, others, shipped, rule_book().reserved())


def rule_book() -> RuleBook:
    return RuleBook(_folders())


def _folders() -> list[Path]:
    home = Path(folder_paths.models_dir, _FOLDER)
    folders = map(Path, folder_paths.folder_names_and_paths.get(_FOLDER, [()])[0])
    return [home, *(folder for folder in folders if folder not in (home, _SHIPPED)), _SHIPPED]


def running_job() -> Job:
    """A client is the name that an editor's tab, or a program, gave itself."""
    running = getattr(server.PromptServer, "instance", None)
    client, job = (
        str(getattr(running, name, None) or "") for name in ("client_id", "last_prompt_id")
    )
    who = {"client": client, "job": job}
    socket = getattr(running, "sockets", {}).get(client)
    if socket is not None and (peer := socket.get_extra_info("peername")):
        who["address"] = peer[0]
    return _job(tuple(who.items()), running.prompt_queue.task_counter if running else object())


@lru_cache(1)
def _job(who: tuple[tuple[str, str], ...], number: object) -> Job:
    """A client may choose its job's id, so the queue's own number tells two jobs apart."""
    return Job(dict(who))


def list_files() -> dict[str, Path]:
    """Those in ComfyUI's input folder, where the editor's uploads go."""
    paths = sorted(Path(folder_paths.get_input_directory()).glob("*"))
    return {p.name: p for p in paths if p.suffix.lower() in (".txt", ".csv", ".tsv", ".json")}


def picture_folders() -> dict[str, Path]:
    """Those in ComfyUI's input folder."""
    paths = sorted(Path(folder_paths.get_input_directory()).glob("[!.]*"))
    return {path.name: path for path in paths if path.is_dir()}


def lora_folder() -> Path:
    return Path(folder_paths.get_folder_paths("loras")[0])


def cancelling(done: int, total: int) -> None:
    """A `Progress` that shows nothing."""
    comfy.model_management.throw_exception_if_processing_interrupted()


def progress_bar() -> Progress:
    bar = comfy.utils.ProgressBar(1)

    def progress(done: int, total: int) -> None:
        cancelling(done, total)
        bar.update_absolute(done, total)

    return progress


def log(notices: Sequence[str]) -> None:
    for notice in filter(None, notices):
        logging.warning("Concept Eraser: %s", notice)


@contextmanager
def status_line(node_id: str | None, logged: bool = False) -> Iterator[Status]:
    """A line of text on the node, for the length of the block. If `logged`, in the terminal too."""
    shown = ""

    def status(text: str) -> None:
        nonlocal shown
        if text != shown:
            _show(node_id, shown := text)
            log([text] * logged)

    try:
        yield status
    finally:
        status("")


def announce(event: str, data: dict[str, Any], everyone: bool = False) -> None:
    """Send an event to the editor that queued the running prompt, or to every one."""
    if (running := getattr(server.PromptServer, "instance", None)) is not None:
        running.send_sync(f"concept_eraser.{event}", data, None if everyone else running.client_id)


def tell_of_rules(rules: Rules, job: Job) -> None:
    """What they have done to the running job since its editor was last told."""
    if text := job.news(rules):
        announce("ruled", {"text": text})


def tell(client: object, text: str) -> None:
    """Warn one editor, whether or not its job is running."""
    running = getattr(server.PromptServer, "instance", None)
    if running is not None and isinstance(client, str):
        running.send_sync("concept_eraser.warning", {"text": text}, client)


@contextmanager
def changing_library() -> Iterator[Library]:
    """However the block ends, the editors then refresh their lists."""
    try:
        yield library()
    finally:
        announce("library", {}, everyone=True)


def _show(node_id: str | None, text: str) -> None:
    running = getattr(server.PromptServer, "instance", None)
    if running is not None and node_id is not None:
        running.send_progress_text(text, node_id)
