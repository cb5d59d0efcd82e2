"""How long work reports to its host, and is stopped by it."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")

_BAR = 10_000
_MEMORY = 0.98
_SPARE = 0.15
"""Work that has used up its rows is taken to have this share of them still to do."""
_PROMPT_IN_ROWS = 0.1
"""What encoding a prompt is taken to cost, until both have been timed."""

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


class _Pace:
    """Seconds for each piece of one kind of work. The latest count most."""

    def __init__(self) -> None:
        self._seconds = self._pieces = 0.0

    def note(self, seconds: float, pieces: int) -> None:
        self._seconds = _MEMORY * self._seconds + seconds
        self._pieces = _MEMORY * self._pieces + pieces

    @property
    def seconds(self) -> float:
        return self._seconds / (self._pieces or 1)


class ProgressTracker:
    """Moves one bar through all of a fit's denoiser rows and prompts, and tells the time left.

    A plan is only a guess, so each piece of work moves the bar by its share of what is left.
    """

    def __init__(self, progress: Progress = no_progress, status: Status = no_status) -> None:
        self._progress, self._status, self._said = progress, status, ""
        self._share = self._later_rows = self._rows = self._spare_rows = self._prompts = 0.0
        self._row_pace, self._prompt_pace, self._noted = _Pace(), _Pace(), time.monotonic()
        self._label, self._followed = "Preparing", 0

    def expect(self, rows: int) -> None:
        """Add to the plan, which `begin` and `each` then take their rows from."""
        self._later_rows += rows

    def expect_prompts(self, count: int) -> None:
        """About so many are still to be encoded, in all."""
        self._prompts = count

    def begin(self, label: str, rows: int = 0) -> None:
        """Start work of about so many rows. Whatever the last left unused is forgotten."""
        self._label, self._later_rows = label, max(0, self._later_rows - rows)
        self._rows, self._spare_rows, self._followed = rows, _SPARE * rows, 0
        self.advance(0)

    def say(self, label: str) -> None:
        """Name the work anew, without changing the plan."""
        self._label = label
        self.advance(0)

    def each(
        self, verb: str, items: Sequence[T], rows: int, first: int = 0, count: int = 0
    ) -> Iterator[T]:
        """Go through items of about `rows` each, which may follow `first` of `count`."""
        self._later_rows = max(self._later_rows, len(items) * rows)
        for number, item in enumerate(items, first + 1):
            self.begin(f"{verb} {item} ({number:,} of {count or len(items):,})", rows)
            yield item

    def advance(self, rows: int) -> None:
        self._rows = max(self._rows - rows, self._spare_rows)
        self._report(self._row_pace, rows, 1.0)

    def encoded(self, prompts: int) -> None:
        self._prompts = max(self._prompts - prompts, 0)
        self._report(self._prompt_pace, prompts, self._prompt_in_rows)

    def __call__(self, done: int, total: int) -> None:
        """A `Progress`, for work that counts its own rows."""
        rows, self._followed = done - self._followed, done
        self._rows, self._later_rows = max(total - done, 1) + rows, 0
        self.advance(rows)

    def finish(self) -> None:
        """Any further work gets a new bar."""
        self._share = self._later_rows = self._prompts = 0.0
        self._progress(_BAR, _BAR)

    @property
    def _prompt_in_rows(self) -> float:
        row, prompt = self._row_pace.seconds, self._prompt_pace.seconds
        return prompt / row if row and prompt else _PROMPT_IN_ROWS

    def _report(self, pace: _Pace, pieces: int, weight: float) -> None:
        rows, text = self._later_rows + self._rows, self._label
        if pieces:
            earlier, self._noted = self._noted, time.monotonic()
            pace.note(self._noted - earlier, pieces)
            left = max(rows + self._prompts * self._prompt_in_rows, 1)
            self._share += (1 - self._share) * pieces * weight / (pieces * weight + left)
        self._progress(min(math.ceil(self._share * _BAR), _BAR - 1), _BAR)
        if seconds := rows * self._row_pace.seconds + self._prompts * self._prompt_pace.seconds:
            text += f". {'About' if self._row_pace.seconds else 'Over'} {_roughly(seconds)} left"
        if text != self._said:
            self._said = text
            self._status(text + ".")


def _roughly(seconds: float) -> str:
    if seconds < 55:
        return f"{5 * (1 + int(seconds / 5))} s"
    minutes = round(seconds / 60)
    return f"{minutes} min" if minutes < 90 else f"{minutes / 60:.1f} h"
