"""Chooses the other names that a fit works with, from those that the model knows."""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import cycle

import torch
from torch import Tensor

from ..concepts.lists import Concept
from ..concepts.neighbours import (
    ErasedNames,
    Neighbours,
    candidates,
    choose_neighbours,
    default_mappings,
)
from ..concepts.presets import shipped_pool
from ..concepts.recipe import Recipe
from ..concepts.wordings import Cast
from ..models.protocol import Host
from .pools import PoolSurvey, quoted

_KNOWN = 0.6
"""A name counts as known if it moves the layers at least this share as far as the fourth."""
_FEWEST = 3


class NameRanker:
    """Ranks the pools' names by how well the model knows them, and by how alike they read.

    A name that is being erased gives up its place in a list to another, and the rest keep theirs.
    So the prompts that are made from them are mostly the same for every concept, and are cached.
    """

    def __init__(
        self, host: Host, recipe: Recipe, erased: ErasedNames, survey: PoolSurvey, own_pool: bool
    ) -> None:
        """`own_pool` says whether the recipe's pool is the user's."""
        self._host, self._recipe, self._erased = host, recipe, erased
        self.survey, self._own_pool = survey, own_pool
        self.alike: Sequence[str] = ()
        """Look-alikes that are known by other means than their text. They come first."""

    def neighbours(self, concepts: Sequence[Concept], known: bool) -> dict[Concept, Neighbours]:
        """With `known`, names that the model hardly responds to are passed over."""
        pool, vectors = (self._peers, self._peer_vectors) if known else self._all_candidates
        names = [concept.name for concept in concepts]
        texts = [self.survey.carried(n) if known else quoted(self._host, n) for n in names]
        vectors = vectors | dict(zip(names, self.embedded(texts), strict=True))
        chosen = choose_neighbours(concepts, pool, self._recipe, vectors.__getitem__, steady=known)
        anchors = (tuple(dict.fromkeys([*self.alike, *near.anchors])) for near in chosen)
        chosen = list(map(Neighbours, anchors, [near.mappings for near in chosen]))
        return dict(zip(concepts, chosen, strict=True))

    def mappings(self, neighbours: Neighbours) -> tuple[str, ...]:
        return default_mappings(self._recipe, neighbours)

    def peers(self, count: int) -> list[str]:
        """Some names of the list's own kind that the model knows, none of which is being erased."""
        return random.Random(0).sample(self._peers, min(count, len(self._peers)))

    def company(self, count: int) -> list[str]:
        """Some names of every kind that the model knows, none of which is being erased."""
        names = [name for names in self.cast.values() for name in names]
        return list(dict.fromkeys(random.Random(0).sample(names, len(names))))[:count]

    def embedded(self, prompts: Sequence[str]) -> Iterator[Tensor]:
        encoded = self.survey.encodings.each(prompts)
        return (vector.clone() for vector in map(self._host.embed, prompts, encoded))

    @property
    def made_up(self) -> Sequence[str]:
        return self.survey.made_up

    @cached_property
    def cast(self) -> Cast:
        """The names for each slot of a template."""

        def of(pool: str) -> list[str]:
            if pool == self._recipe.preset.pool:
                return self._peers
            known = self._known(pool, shipped_pool(pool))
            # A pool of the user's may mix kinds, and may be all that the model knows.
            own = self._peers if self._own_pool or not known else []
            return known + own * max(1, len(known) // len(self._peers))

        slots = {"peer": self._peers, "thing": of("objects")}
        if self._recipe.kind != "style":
            slots["artist"] = of("styles")
        return slots

    @cached_property
    def _candidates(self) -> list[str]:
        return candidates(self._recipe, self._erased)

    @cached_property
    def _all_candidates(self) -> tuple[list[str], dict[str, Tensor]]:
        """With the vectors of the pool that they came from, which does not depend on the list."""
        pools = (self._recipe.pool, shipped_pool(self._recipe.preset.pool))
        lists = [*([concept.name for concept in pool] for pool in pools), self._candidates]
        names = next(names for names in lists if {*self._candidates} <= {*names})
        texts = [quoted(self._host, name) for name in names]
        stored = self.survey.encodings.cache.get(
            "embeddings", texts, lambda: {"vectors": torch.stack(list(self.embedded(texts)))}
        )
        return self._candidates, dict(zip(names, stored["vectors"], strict=True))

    @cached_property
    def _peers(self) -> list[str]:
        return self._known(self._recipe.preset.pool, self._recipe.pool) or self._candidates

    @cached_property
    def _peer_vectors(self) -> dict[str, Tensor]:
        self.survey.encodings.prepare(shared=(texts := list(map(self.survey.carried, self._peers))))
        return dict(zip(self._peers, self.embedded(texts), strict=True))

    def _known(self, pool: str, concepts: Sequence[Concept]) -> list[str]:
        """Those that the model responds to. A pool that was not surveyed counts in full."""
        effects = self.survey.effects.get(pool) or {concept.name: 1.0 for concept in concepts}
        ranked, gone = (
            sorted(effects, key=lambda name: -effects[name]),
            self._erased.among(concepts),
        )
        bar = _KNOWN * effects[ranked[: _FEWEST + 1][-1]]
        left = [name for name in ranked if name not in gone]
        stand_ins = [
            name for rank, name in enumerate(left) if rank < _FEWEST or effects[name] >= bar
        ]
        known = [name for name in effects if effects[name] >= bar]
        turns = cycle(stand_ins[::-1])  # Those that would otherwise be left out come first.
        return [next(turns) if name in gone else name for name in known] if left else []
