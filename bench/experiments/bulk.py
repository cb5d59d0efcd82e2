"""How the command's time and memory grow with the length of a list, on the demo model."""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import suppress

import psutil

from concept_eraser.concepts.presets import shipped_pool

from ..harness.compounds import KINDS


def measure(count: int, method: str) -> str:
    """From a new process and an empty folder."""
    names = ", ".join(str(concept) for concept in shipped_pool("styles")[:count])
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "concept_eraser", "fit", "demo", names, "--out", folder]
        command += ["--pool", ", ".join(KINDS), "--method", method]
        started, peak = time.monotonic(), 0
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None:
                with suppress(psutil.NoSuchProcess):
                    peak = max(peak, psutil.Process(process.pid).memory_info().rss)
                time.sleep(0.02)
    if process.returncode not in (0, 3):
        sys.exit(process.returncode)
    return f"| {count} | {time.monotonic() - started:.0f} | {peak / 1e9:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--method", default="paired")
    method = parser.parse_args().method
    print("| Concepts | Seconds | Peak memory (GB) |\n|---|---|---|")
    for count in (10, 100):
        print(measure(count, method), flush=True)


if __name__ == "__main__":
    main()
