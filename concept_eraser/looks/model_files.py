"""Finds the pinned image model's files: in a folder, in the hub's cache, or by downloading them."""

from __future__ import annotations

import hashlib
import time
from concurrent.futures import Future, wait
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import Any

from ..errors import EraserError
from ..progress import Progress, Status

NAME = "siglip-base-patch16-224"
REPOSITORY, REVISION = f"google/{NAME}", "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed"
WEIGHTS, VOCABULARY = "model.safetensors", "spiece.model"
_SHA256 = {
    VOCABULARY: "1e5036bed065526c3c212dfbe288752391797c4bb1a284aa18c9a0b23fcaf8ec",
    WEIGHTS: "2c63cb7d1f2e95ba501893cbb8faeb4ea9a3af295498d35097126228659c2af8",
}
_BYTES = 813_470_650
_RETRY_SECONDS = 600
"""A machine that is offline should not wait for the network before every picture."""
NOTICE = (
    f"Downloading {REPOSITORY} from Hugging Face ({_BYTES / 1e6:.0f} MB, only once). It is the "
    "image model that looks at pictures."
)


class NoImageModelError(EraserError):
    """The image model cannot be had, so no picture can be looked at."""


class _Download:
    """It has a thread of its own, so that cancelling a job neither waits for it nor loses it."""

    def __init__(self) -> None:
        self.result, self._ended = Future[Path](), 0.0
        Thread(target=self._run, daemon=True).start()

    @property
    def is_stale(self) -> bool:
        return self.result.done() and time.monotonic() - self._ended > _RETRY_SECONDS

    def _run(self) -> None:
        try:
            folder = _from_hub(local_files_only=False)
        except Exception as error:  # The hub's client raises errors of many kinds.
            self._ended = time.monotonic()
            self.result.set_exception(error)
        else:
            self.result.set_result(folder)


_downloads: list[_Download] = []


def find(folder: Path | None, progress: Progress, status: Status) -> Path:
    """The folder that has the files. `folder` is used if it exists, and nothing is downloaded."""
    if folder and folder.exists():
        return folder
    with suppress(OSError):
        return _from_hub(local_files_only=True)
    if not _downloads or _downloads[0].is_stale:
        _downloads[:] = [_Download()]
    result = _downloads[0].result
    while not wait([result], timeout=1).done:
        status(NOTICE)
        progress(min(_downloaded(), _BYTES), _BYTES)
    if error := result.exception():
        raise NoImageModelError(
            f"The image model {REPOSITORY} is not on this machine, and could not be downloaded. "
            f"Go online, or put its {WEIGHTS} and {VOCABULARY} in "
            + (f"the folder {folder}." if folder else "a folder, and give that as the image model.")
        ) from error
    return result.result()


def require_pinned(folder: Path) -> None:
    """A look means nothing to any other weights."""
    for name, wanted in _SHA256.items():
        state = hashlib.sha256()
        try:
            with (folder / name).open("rb") as file:
                while block := file.read(2**20):
                    state.update(block)
        except OSError as error:
            raise NoImageModelError(
                f"The image model's {name} cannot be read in {folder}: {error.strerror}. Get it "
                f"from {REPOSITORY} on Hugging Face."
            ) from error
        if state.hexdigest() != wanted:
            raise NoImageModelError(
                f"The {name} in {folder} is damaged, or is not that of {REPOSITORY}. Remove it, "
                "and download it again."
            )


def _from_hub(local_files_only: bool) -> Path:
    from huggingface_hub import hf_hub_download

    options: dict[str, Any] = {"revision": REVISION, "local_files_only": local_files_only}
    *_, last = (hf_hub_download(REPOSITORY, name, **options) for name in _SHA256)
    return Path(last).parent


def _downloaded() -> int:
    """The hub's client reports progress only to the terminal, so its files are measured."""
    from huggingface_hub.constants import HF_HUB_CACHE

    with suppress(OSError):  # A file is renamed once it is whole.
        blobs = Path(HF_HUB_CACHE, f"models--{REPOSITORY.replace('/', '--')}", "blobs")
        return sum(path.stat().st_size for path in blobs.iterdir())
    return 0
