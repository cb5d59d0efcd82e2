"""What a check is of."""

from __future__ import annotations

from dataclasses import dataclass

from ...concepts.lists import Concept, identity
from ...edits.gated.bank import Applied, Bank
from ...edits.gated.eraser import Eraser
from ...models.protocol import Host


@dataclass(frozen=True)
class Subject:
    """A bank of erasers, a model with other weights, or both."""

    bank: Bank | None = None
    host: Host | None = None

    def only(self, concept: Concept) -> Subject:
        """With just the concept's own erasers, if it has any: others' faults are not its own."""
        own = [member for member in self._members if _erases(member, concept)]
        return Subject(Bank(own), self.host) if 0 < len(own) < len(self._members) else self

    def without(self, concept: Concept) -> list[Eraser]:
        """The other concepts' erasers. No prompt joins an explicit phrase to a name."""
        others = (member.eraser for member in self._members if not _erases(member, concept))
        return [eraser for eraser in others if eraser.kind != "explicit"]

    @property
    def _members(self) -> tuple[Applied, ...]:
        return self.bank.members if self.bank else ()


def _erases(member: Applied, concept: Concept) -> bool:
    return not {*map(identity, concept.names)}.isdisjoint(
        map(identity, member.eraser.concept.names)
    )
