"""What `applied` yields: a record of what happened to each picture."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ...edits.seen import Seen

_CALLS_KEPT = 1000


@dataclass(frozen=True)
class Picture:
    """One picture that a pipeline drew."""

    prompt: str
    """Empty if the pipeline was given only embeddings."""
    erased: tuple[str, ...]
    """The concepts whose gated erasers acted on it. `seen` says whether they succeeded."""
    sieved: tuple[str, ...]
    """Those of the sieves, which act on every picture."""
    seen: Seen = field(default_factory=Seen)

    @property
    def status(self) -> str:
        return self.seen.status


Call = Callable[[], Sequence[Picture]]
"""Gives the pictures of one call of a pipeline, which may still be drawing them."""


class Applied:
    """Tells what happened to the pictures of a block, during it and after it."""

    def __init__(self) -> None:
        self._calls: deque[Call] = deque(maxlen=_CALLS_KEPT)

    @property
    def last(self) -> list[Picture]:
        """The pictures of the pipeline's latest call, in the order that it gave them."""
        return list(self._calls[-1]()) if self._calls else []

    @property
    def pictures(self) -> list[Picture]:
        """Those of its last 1,000 calls."""
        return [picture for call in self._calls for picture in call()]

    def _add(self, call: Call) -> None:
        self._calls.append(call)
