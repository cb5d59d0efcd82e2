"""How long work reports to its host, and is stopped by it."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")

Progress = Callable[[int, int], None]
"""Told the work done and the total, often. It cancels by raising."""

Status = Callable[[str], None]
"""Told what is being done and how long is left, whenever that changes."""


def no_progress(done: int, total: int) -> None:
    """The default, for callers that show nothing and never cancel."""


def no_status(text: str) -> None:
    """The default, for callers that show nothing."""


class ProgressMeter:
    """Adds up pieces of work, and reports the sum to a `Progress`."""

    def __init__(self, progress: Progress, total: int = 0) -> None:
        self.progress, self.total, self.done = progress, total, 0

    def advance(self, amount: int = 1) -> None:
        """Count some work. An amount of 0 only gives the host a chance to cancel."""
        self.done += amount
        self.progress(self.done, max(self.done, self.total, 1))


class ProgressTracker:
    """A `Progress` that also works out the time remaining."""

    def __init__(self, progress: Progress = no_progress, status: Status = no_status) -> None:
        self._progress, self._status, self._said = progress, status, ""
        self._done = self._limit = self._total = 0
        self.begin("Preparing")

    def begin(self, label: str) -> None:
        """Start other work, whose pace is not yet known."""
        self._label = label
        self._since: tuple[float, int] | None = None

    def __call__(self, done: int, total: int) -> None:
        self._progress(done, total)
        now, text = time.monotonic(), self._label
        if self._since is None or done <= self._since[1]:
            self._since = now, done
        elif done < total:
            pace = (now - self._since[0]) / (done - self._since[1])
            text += f". About {_roughly(pace * (total - done))} left"
        if text != self._said:
            self._said = text
            self._status(text + ".")

    def each(self, verb: str, items: Sequence[T], rows: int) -> Iterator[T]:
        """Go through items that should take about `rows` each, as told to `advance`."""
        self._total = len(items) * rows
        for index, item in enumerate(items):
            if index < 2:  # The first item also pays for what they all share.
                self.begin("")
            self._label = f"{verb} {item} ({index + 1:,} of {len(items):,})"
            self._done, self._limit = index * rows, (index + 1) * rows - 1
            self.advance(0)
            yield item
        if items:
            self(self._total, self._total)

    def advance(self, rows: int) -> None:
        self._done = min(self._done + rows, self._limit)
        self(self._done, max(self._total, 1))


def _roughly(seconds: float) -> str:
    if seconds < 55:
        return f"{5 * (1 + int(seconds / 5))} s"
    minutes = round(seconds / 60)
    return f"{minutes} min" if minutes < 90 else f"{minutes / 60:.1f} h"
