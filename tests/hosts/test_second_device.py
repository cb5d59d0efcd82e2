"""Runs `second_device/` in a process of its own, since its backend changes torch for good."""

import subprocess
import sys
from pathlib import Path

import torch

from support.device import NAME

TESTS = Path(__file__).parents[1]


def test_every_host_works_on_a_second_device(tmp_path):
    options = ["-q", "--tb=short", "-p", "no:cacheprovider", f"--basetemp={tmp_path}"]
    command = [sys.executable, "-m", "pytest", str(TESTS / "second_device"), *options]
    assert subprocess.run(command, cwd=TESTS.parent).returncode == 0
    assert not hasattr(torch, NAME), "A test registered the device in the process that all share."
