"""Servers that share the run's cache, so that each need not rank the pools again."""

from contextlib import suppress

from bench.harness.server import Server
from concept_eraser.files.shared import FOLDER

AS_ON_A_GPU = "--use-pytorch-cross-attention"
"""ComfyUI's choice on most GPUs. On a CPU it picks a slower kind of attention."""


def server_in(base, cache, *flags, **options):
    server = Server(base, AS_ON_A_GPU, *flags, **options)
    server.erasers.mkdir(parents=True)
    cache.mkdir(exist_ok=True)
    with suppress(OSError):  # Windows may not allow links.
        (server.erasers / FOLDER).symlink_to(cache)
    return server
