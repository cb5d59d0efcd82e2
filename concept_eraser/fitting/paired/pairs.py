"""The wordings that an edit is fitted on: with the concept, without it, and with another."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import cycle
from typing import NamedTuple

from ...concepts.lists import Concept
from ...concepts.variants import variants
from ...concepts.wordings import worded
from ..context import FitContext
from ..meaning.word_search import PICTURES

_MOST = 400
_STRADDLING = 8
"""For so many wordings there is a further one, in which a chunk ends within the name."""
_DESCRIBED = (1, 8, 10)
"""Of every twelve wordings, these have a description in the name's place, if there are so many."""
_WEIGHTS = (1.0, 1.0, 0.6, 1.0, 1.0, 1.3, 1.0)


class Pair(NamedTuple):
    """One template, filled three ways."""

    target: str
    mapped: str
    other: str
    """With something to spare in the concept's place."""


class Pairs:
    """One concept's wordings. Most of those without it are the same for every concept."""

    def __init__(
        self, context: FitContext, concept: Concept, mappings: Sequence[str], spared: Sequence[str]
    ) -> None:
        self._context, self._mappings = context, list(map(context.prompts.quote, mappings))
        self._spelled = list(map(context.host.quote, variants(concept, context.recipe.kind)))
        self.shared: list[str] = []
        """The prompts that do not depend on the concept."""
        self.named = [*self._in_scenes(context.descriptions.get(concept, ()), spared)]
        self.named += self._straddling()
        self._plain = [self._mapped(t, 0) for t in context.prompts.contexts[:PICTURES]]

    def reworded(self, leaks: Sequence[Sequence[str]]) -> list[Pair]:
        """A further quarter, from each leak's prompts in the gates' first templates."""
        own = [
            Pair(p, m, m) for prompts in leaks for p, m in zip(prompts, self._plain, strict=False)
        ]
        count = min(len(self.named) // 4, 2 * len(own))
        return [own[number % len(own)] for number in range(count)]

    def _in_scenes(self, described: Sequence[str], spared: Sequence[str]) -> Iterator[Pair]:
        context, prompts, spelled = self._context, self._context.prompts, self._spelled
        spellings, weights = cycle([*spelled[1:], spelled[0]]), cycle(_WEIGHTS)
        close, kept = (cycle(map(prompts.quote, each)) for each in (spared, context.recipe.keep))
        peers, descriptions = cycle(context.names.peers(_MOST)), cycle(described)
        short, long = (
            prompts.scenes("pairs", weighted=True),
            prompts.scenes("long pairs", long=True),
        )
        longest = max(len(spelled) // 2, len(spared), len(described))
        for index in range(min(max(context.effort.wordings, 4 * longest), _MOST)):
            template = next(long if index % 5 in (2, 3) else short)
            other = worded(template, prompts.quote(next(peers)) if index % 4 else next(close))
            self.shared += [other] * bool(index % 4)
            if context.recipe.keep and index % 5 == 4:
                template += ", " + next(kept)
            if beside := index % 11 == 10:
                template += ", " + next(close)
            # Every third is the name as it was typed, however many other spellings there are.
            if index % 12 in _DESCRIBED[: len(described)]:
                name = context.host.quote(next(descriptions))
            else:
                name = next(spellings) if index % 3 else spelled[0]
            target = worded(template, prompts.emphasised(name, next(weights)))
            yield Pair(target, self._mapped(template, index, shared=not beside), other)

    def _straddling(self) -> Iterator[Pair]:
        name, count = self._spelled[0], self._context.effort.wordings // _STRADDLING
        for template in self._context.prompts.straddling(name, count):
            yield Pair(worded(template, name), mapped := self._mapped(template, 0), mapped)

    def _mapped(self, template: str, index: int, shared: bool = True) -> str:
        prompt = worded(template, self._mappings[index % len(self._mappings)])
        self.shared += [prompt] * shared
        return prompt
