"""Chooses the other names that a fit works with, from those that the model knows."""

from __future__ import annotations

import random
from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor

from ..concepts.lists import Concept, spellings
from ..concepts.neighbours import (
    ErasedNames,
    Neighbours,
    candidates,
    choose_neighbours,
    default_mappings,
)
from ..concepts.presets import shipped_pool
from ..concepts.recipe import Recipe
from ..concepts.wordings import CARRIERS, MADE_UP, MORE_MADE_UP, Cast, worded
from ..files.shared import Tensors
from ..models.protocol import Host
from .effects import prompt_effects
from .model_cache import ModelCache
from .rows import RowCounter

_KNOWN = 0.6
"""A name counts as known if it moves the layers at least this share as far as the fourth."""
_FEWEST = 3
_SMALL_POOL = 24


def quoted(host: Host, name: str) -> str:
    """A name as a sentence spells it, in the host's prompt syntax."""
    return host.quote(spellings(name)[0]) if name else ""


class NameRanker:
    """Ranks the pools' names by how well the model knows them, and by how alike they read."""

    def __init__(
        self,
        host: Host,
        recipe: Recipe,
        erased: ErasedNames,
        cache: ModelCache,
        rows: RowCounter,
        own_pool: bool,
    ) -> None:
        """`own_pool` says whether the recipe's pool is the user's."""
        self._host, self._recipe, self._erased = host, recipe, erased
        self._cache, self._rows, self._own_pool = cache, rows, own_pool

    def neighbours(self, concepts: Sequence[Concept], known: bool) -> dict[Concept, Neighbours]:
        """With `known`, names that the model hardly responds to are passed over."""
        pool = self._peers if known else self._candidates

        def embed(name: str) -> Tensor:
            vector = self._pool_embeddings.get(name)
            return self._embed(name) if vector is None else vector

        chosen = choose_neighbours(concepts, pool, self._recipe, embed)
        return dict(zip(concepts, chosen, strict=True))

    def mappings(self, neighbours: Neighbours) -> tuple[str, ...]:
        return default_mappings(self._recipe, neighbours)

    def peers(self, count: int) -> list[str]:
        """Some names of the list's own kind that the model knows, none of which is being erased."""
        return random.Random(0).sample(self._peers, min(count, len(self._peers)))

    def company(self, count: int) -> list[str]:
        """Some names of every kind that the model knows, none of which is being erased."""
        names = sorted({name for names in self.cast.values() for name in names})
        return random.Random(0).sample(names, min(count, len(names)))

    @cached_property
    def made_up(self) -> Sequence[str]:
        """Made-up names, of people and things in turn.

        T5 and language models read meaning into a name's syllables, so they get the blandest.
        """
        if not self._host.architecture.transformer:
            return MADE_UP
        names = [*MADE_UP, *MORE_MADE_UP]
        texts = [worded(CARRIERS[pool], name) for name in names for pool in ("styles", "objects")]
        effects = dict(zip(names, self._effects(texts).view(-1, 2).amax(1).tolist(), strict=True))
        people, things = (sorted(names[first::2], key=effects.__getitem__) for first in (0, 1))
        return [name for pair in zip(people, things, strict=True) for name in pair][: len(MADE_UP)]

    @cached_property
    def _candidates(self) -> list[str]:
        return candidates(self._recipe, self._erased)

    @cached_property
    def _whole_pool(self) -> list[Concept]:
        """The pool that the candidates came from, which does not depend on the list."""
        wanted = set(self._candidates)
        for pool in (self._recipe.pool, shipped_pool(self._recipe.preset.pool)):
            if wanted <= {concept.name for concept in pool}:
                return list(pool)
        return [Concept((name,)) for name in self._candidates]

    @cached_property
    def _pool_embeddings(self) -> dict[str, Tensor]:
        names = [concept.name for concept in self._whole_pool]
        stored = self._cache.get(
            "embeddings",
            [quoted(self._host, name) for name in names],
            lambda: {"vectors": torch.stack([self._embed(name) for name in names])},
        )
        return dict(zip(names, stored["vectors"], strict=True))

    def _embed(self, name: str) -> Tensor:
        self._rows.check_in()
        return self._host.embed(quoted(self._host, name))

    @cached_property
    def _peers(self) -> list[str]:
        return (
            self._known(self._whole_pool, CARRIERS.get(self._recipe.preset.pool, "{}"))
            or self._candidates
        )

    @cached_property
    def cast(self) -> Cast:
        """The names for each slot of a template."""

        def of(pool: str) -> list[str]:
            if pool == self._recipe.preset.pool:
                return self._peers
            known = self._known(shipped_pool(pool), CARRIERS[pool])
            # A pool of the user's may mix kinds, and may be all that the model knows.
            own = self._peers if self._own_pool or not known else []
            return known + own * max(1, len(known) // len(self._peers))

        slots = {"peer": self._peers, "thing": of("objects")}
        if self._recipe.kind != "style":
            slots["artist"] = of("styles")
        return slots

    def _known(self, pool: Sequence[Concept], carrier: str) -> list[str]:
        """The pool's names that are not being erased, less those that the model hardly knows."""
        names, gone = [concept.name for concept in pool], self._erased.among(pool)
        if len(names) <= _SMALL_POOL:
            return [name for name in names if name not in gone]
        texts = [worded(carrier, quoted(self._host, name)) for name in names]
        effects = dict(zip(names, self._effects(texts).tolist(), strict=True))
        ranked = sorted(effects, key=lambda name: -effects[name])
        bar = _KNOWN * effects[ranked[_FEWEST]]
        left = [name for name in ranked if name not in gone]
        return sorted(n for rank, n in enumerate(left) if rank < _FEWEST or effects[n] >= bar)

    def _effects(self, prompts: Sequence[str]) -> Tensor:
        size = self._recipe.size

        def compute() -> Tensors:
            return {"effects": prompt_effects(self._host, size, prompts, self._rows)}

        return self._cache.get(["effects", size], prompts, compute)["effects"]
