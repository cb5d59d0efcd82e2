"""Makes ComfyUI importable in a script, with no server."""

from __future__ import annotations

import sys
from pathlib import Path

import torch


def boot(comfyui: Path, *flags: str) -> None:
    """Import the ComfyUI in this folder as if it had been started with these flags."""
    sys.path.insert(0, str(comfyui))
    import comfy.options
    import utils  # noqa: F401  # The server needs this package, which nodes.py would hide.

    comfy.options.enable_args_parsing()
    own_arguments = sys.argv
    sys.argv = ["main.py", *flags, *([] if torch.cuda.is_available() else ["--cpu"])]
    try:
        import comfy.cli_args
    finally:
        sys.argv = own_arguments
