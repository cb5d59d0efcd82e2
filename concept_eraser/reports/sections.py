"""A report as data, from which a front end makes plain text or a page in colour."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

GOOD, DOUBTFUL, BAD = "good", "doubtful", "bad"
DETAILS = "Details"


class Section(NamedTuple):
    """A sentence or a title, with any points below it."""

    title: str
    points: Sequence[str] = ()
    tone: str = ""
    buttons: Sequence[Mapping[str, Any]] = ()
    """Each has a `label`, and the `settings` or the node's own `inputs` that it changes."""

    def __str__(self) -> str:
        """A list as plain text and as Markdown, which an editor may show."""
        return "\n- ".join([self.title, *self.points])


class Report(NamedTuple):
    """The result and whatever needs attention, and then what only some readers want."""

    sections: Sequence[Section]
    details: Sequence[Section] = ()

    def __str__(self) -> str:
        more = [DETAILS, *self.details] if self.details else []
        return "\n\n".join(map(str, [*self.sections, *more]))

    def as_json(self) -> dict[str, Any]:
        return {part: [s._asdict() for s in own] for part, own in self._asdict().items()}
