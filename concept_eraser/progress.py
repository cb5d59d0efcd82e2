"""How long work reports to its host, and is stopped by it."""

from __future__ import annotations

from collections.abc import Callable

Progress = Callable[[int, int], None]
"""Told the work done and the total, often. It cancels by raising."""


def no_progress(done: int, total: int) -> None:
    """The default, for callers that show nothing and never cancel."""


class Meter:
    def __init__(self, progress: Progress, total: int = 0) -> None:
        self.progress, self.total, self.done = progress, total, 0

    def advance(self, amount: int = 1) -> None:
        """Count some work. An amount of 0 only gives the host a chance to cancel."""
        self.done += amount
        self.progress(self.done, max(self.done, self.total, 1))
