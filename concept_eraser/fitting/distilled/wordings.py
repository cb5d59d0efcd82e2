"""The prompts that `distilled` learns from."""

from __future__ import annotations

from itertools import cycle, islice
from typing import NamedTuple

from ...concepts.lists import Concept
from ...concepts.neighbours import Neighbours, akin_to
from ...concepts.wordings import around, forms, worded
from ..context import Survey

_COUNT = 104
_MOST = 400
_COMPANY = 24
_WEIGHTS = (1.0, 1.0, 0.7, 1.0, 1.0, 1.3, 1.0)


class Wording(NamedTuple):
    """One template, filled three ways."""

    before: str
    name: str
    after: str
    negated: str
    spared: str
    """With another concept in the name's place."""

    @property
    def named(self) -> str:
        return self.before + self.name + self.after


def wordings(survey: Survey, concept: Concept, near: Neighbours, mapping: str) -> list[Wording]:
    spelled, close = forms(concept, survey.recipe.kind), [*near.anchors, *survey.recipe.keep]
    others = [name for name in survey.company(_COMPANY) if not akin_to(concept)(name)] or close
    names, weights = cycle([spelled[0], *spelled]), cycle(_WEIGHTS)
    rivals = cycle(close), cycle(others)
    count, filled = min(max(_COUNT, 8 * len(spelled), 8 * len(close)), _MOST), []
    for index, template in enumerate(islice(survey.scenes("sieve", close, weighted=True), count)):
        name = survey.emphasised(survey.host.quote(next(names)), next(weights))
        before, after = around(template, name)
        rest = (worded(template, survey.quote(n)) for n in (mapping, next(rivals[index % 2])))
        filled.append(Wording(before, name, after, *rest))
    return filled
