"""What a command gives back."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

DONE, FAILED, POOR, INTERRUPTED = 0, 1, 3, 130
"""Exit codes. 2 is argparse's, for wrong usage."""


class CommandResult(NamedTuple):
    """What a command prints, and its exit code."""

    data: dict[str, Any]
    """For --json."""
    text: str
    code: int = DONE


def as_text(text: str) -> str:
    """A stranger's file or list must not be able to send a terminal commands."""
    return re.sub("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", " ", text)
