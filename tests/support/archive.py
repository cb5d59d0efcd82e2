"""What the node registry's publishing command puts in its archive."""

import subprocess

from bench.harness.server import ROOT

from .editor import missing


def published_files():
    """Git's files, less those that .comfyignore names."""
    if not (ROOT / ".git").exists():
        missing("The archive is made from a git checkout.")

    def listed(*options):
        command = ["git", "ls-files", "-z", "--cached", *options]
        return set(subprocess.check_output(command, cwd=ROOT, encoding="utf-8").split("\0"))

    return sorted(listed() - listed("--ignored", "--exclude-from=.comfyignore"))
