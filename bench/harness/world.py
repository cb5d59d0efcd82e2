"""What a test model can draw, and who judges its pictures."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from torch import Tensor

from concept_eraser.demo import judge
from concept_eraser.demo.world import OBJECTS, STYLES


@dataclass(frozen=True, eq=False)
class World:
    """Look-alikes follow one another in pairs."""

    titles: Mapping[str, str]
    """Each style, with a painting that evokes it."""
    plurals: Mapping[str, str]
    """Each object, with its plural."""
    recognise: Callable[[Tensor], list[set[str]]]
    wordings: Mapping[str, Sequence[str]]
    """Titles, descriptions and synonyms that the model has learnt, and no fit is told."""

    @property
    def kinds(self) -> dict[str, str]:
        return dict.fromkeys(self.titles, "style") | dict.fromkeys(self.plurals, "object")

    def by_kind(self, names: Sequence[str]) -> dict[str, list[str]]:
        kinds = self.kinds
        return {kinds[a]: [b for b in names if kinds[b] == kinds[a]] for a in names}

    def half(self, which: int) -> list[str]:
        """One of each pair of look-alikes, so that each kept concept has an erased one."""
        return [*list(self.titles)[which::2], *list(self.plurals)[1 - which :: 2]]


DEMO = World(
    {name: style.painting for name, style in STYLES.items()},
    {name: thing.plural for name, thing in OBJECTS.items()},
    judge.recognise,
    {name: [style.painting] for name, style in STYLES.items()},
)
