"""Run by the host at install or launch: checks the environment and makes the erasers folder.

It installs nothing and uses no network, since the host already has all that the pack needs.
"""

from __future__ import annotations

import re
import sys
from importlib import metadata
from pathlib import Path

_OLDEST_PYTHON = (3, 10)
_OLDEST = {"torch": (2, 1), "safetensors": (0, 4), "numpy": (1, 21), "Pillow": (9, 5)}


def problems() -> list[str]:
    found = []
    if sys.version_info < _OLDEST_PYTHON:
        found.append("Python 3.10 or newer is needed.")
    for package, oldest in _OLDEST.items():
        wanted = f"{package} {oldest[0]}.{oldest[1]} or newer"
        try:
            version = metadata.version(package)
        except metadata.PackageNotFoundError:
            found.append(f"{wanted} is missing. Run this with the Python that the host uses.")
            continue
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < oldest:
            found.append(f"{wanted} is needed, but this is {version}. Update the host's packages.")
    return found


def main() -> int:
    found = problems()
    plugins = Path(__file__).absolute().parents[1]
    if plugins.name in ("custom_nodes", "extensions"):
        library = plugins.parent / "models" / "erasers"
        try:
            library.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            found.append(f"Cannot create {library}: {error.strerror}.")
    else:
        print("Concept Eraser: put this folder in ComfyUI's custom_nodes or a web UI's extensions.")
    for line in found or ["the environment is fine."]:
        print(f"Concept Eraser: {line}")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
