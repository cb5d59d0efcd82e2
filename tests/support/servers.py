"""Servers that share the run's cache, so that each need not rank the pools again."""

from contextlib import suppress

from bench.harness.server import Server
from concept_eraser.files.shared import FOLDER
from concept_eraser.looks import model_files

from .looks import downloaded

AS_ON_A_GPU = "--use-pytorch-cross-attention"
"""ComfyUI's choice on most GPUs. On a CPU it picks a slower kind of attention."""


def server_in(base, cache, *flags, sighted=False, **options):
    """Unless it is `sighted`, the folder of its image model is empty."""
    server = Server(base, AS_ON_A_GPU, *flags, **options)
    server.erasers.mkdir(parents=True)
    if sighted:
        downloaded()
    else:
        (base / "models" / model_files.NAME).mkdir()
    cache.mkdir(exist_ok=True)
    with suppress(OSError):  # Windows may not allow links.
        (server.erasers / FOLDER).symlink_to(cache)
    return server
