"""The prompts that `distilled` learns from."""

from __future__ import annotations

from itertools import cycle, islice
from typing import NamedTuple

from ...concepts.lists import Concept
from ...concepts.neighbours import Neighbours, akin_to
from ...concepts.wordings import around, forms, worded
from ..context import FitContext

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


def wordings(
    context: FitContext, concept: Concept, near: Neighbours, mapping: str
) -> list[Wording]:
    spelled, close = forms(concept, context.recipe.kind), [*near.anchors, *context.recipe.keep]
    others = [
        name for name in context.names.company(_COMPANY) if not akin_to(concept)(name)
    ] or close
    names, weights = cycle([spelled[0], *spelled]), cycle(_WEIGHTS)
    rivals = cycle(close), cycle(others)
    count, filled = min(max(_COUNT, 8 * len(spelled), 8 * len(close)), _MOST), []
    for index, template in enumerate(
        islice(context.prompts.scenes("sieve", close, weighted=True), count)
    ):
        name = context.prompts.emphasised(context.host.quote(next(names)), next(weights))
        before, after = around(template, name)
        rest = (
            worded(template, context.prompts.quote(n)) for n in (mapping, next(rivals[index % 2]))
        )
        filled.append(Wording(before, name, after, *rest))
    return filled
