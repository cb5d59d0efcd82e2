"""Finds the names of a pool that a model responds to, without reading each by itself."""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor

from ..concepts.efforts import Effort
from ..concepts.lists import Concept, spellings
from ..concepts.presets import shipped_pool
from ..concepts.recipe import Recipe
from ..concepts.wordings import CARRIERS, MADE_UP, MORE_MADE_UP, worded
from ..models.protocol import Host
from ..models.sampling import Sampler
from .effects import prompt_effects
from .encodings import Encodings
from .model_cache import ModelCache

SMALL_POOL = 24
_NAMES_IN_A_PACK = 8
SMALLEST_SIDE = 32
"""A latent of this side shows a name's effect, at a sixteenth of a large model's usual cost."""


def quoted(host: Host, name: str) -> str:
    """A name as a sentence spells it, in the host's prompt syntax."""
    return host.quote(spellings(name)[0]) if name else ""


class Packs:
    """Prompts of several names each. Every name is in two of them, in different company."""

    def __init__(self, host: Host, names: Sequence[str], size: int = _NAMES_IN_A_PACK) -> None:
        self.names, self._places = names, torch.zeros(len(names), 2, dtype=torch.long)
        self.prompts: list[str] = []
        for side in range(2):
            order = random.Random(side).sample(range(len(names)), len(names))
            for pack in (order[first : first + size] for first in range(0, len(names), size)):
                self._places[pack, side] = len(self.prompts)
                text = ", ".join(quoted(host, names[number]) for number in pack)
                lower = len(self.prompts) % 4 == 3 and ":" not in text  # As users often type.
                self.prompts.append(text.lower() if lower else text)

    @property
    def once(self) -> list[str]:
        """The prompts that have every name once."""
        return self.prompts[: len(self.prompts) // 2]

    def best(self, scores: Tensor, count: int) -> list[str]:
        """The names whose two prompts both score highest."""
        order = scores[self._places].amin(1).argsort(descending=True, stable=True)
        return [self.names[number] for number in order[:count].tolist()]


class PoolSurvey:
    """Packs give each pool a shortlist, whose names are then read one by one.

    Nothing here depends on what is being erased, so it is done once for a model.
    """

    def __init__(
        self, sampler: Sampler, recipe: Recipe, effort: Effort, cache: ModelCache,
        encodings: Encodings,
    ) -> None:  # fmt: skip
        host, (height, width) = sampler.host, sampler.size
        small = min(height, SMALLEST_SIDE), min(width, SMALLEST_SIDE)
        self._sampler = replace(sampler, size=small, sigmas=host.sigmas(2), cfg=1.0)
        self._host, self.encodings, self._own = host, encodings, recipe.preset.pool
        # A pool of the user's may hold the very names that a LoRA teaches.
        self._cache = cache.across_loras() if recipe.pool == shipped_pool(self._own) else cache
        self._entry = ["effects", small]
        transformer = bool(host.architecture.transformer)
        self._measures = bool(effort.budget) or not transformer
        other = "styles" if self._own == "objects" else "objects"
        self._pools = {self._own: recipe.pool, other: shipped_pool(other)}
        own_count = effort.shortlist // 2 if transformer else effort.shortlist
        self._counts = {self._own: own_count, other: effort.shortlist // 2}
        self._made_up = [*MADE_UP, *MORE_MADE_UP] * (transformer and self._measures)

    @property
    def rows(self) -> int:
        """About what it costs."""
        if not self._host.architecture.transformer:
            return 4 * len(self._pools)
        packs = sum(len(each.prompts) for each in self.packs.values())
        return self._measures * (packs + sum(self._counts.values()))

    def carried(self, name: str, pool: str = "") -> str:
        """The plainest prompt for a name. It is of the list's own kind, unless a pool is named."""
        return worded(CARRIERS.get(pool or self._own, "{}"), quoted(self._host, name))

    def prepare(self) -> None:
        """Encode what the survey reads first, unless its results are in the cache."""
        what = self._entry
        waiting = (p.prompts for p in self.packs.values() if not self._cache.has(what, p.prompts))
        if self._measures:
            self.encodings.prepare([prompt for each in waiting for prompt in each], shared=[""])

    @cached_property
    def packs(self) -> dict[str, Packs]:
        """Those of each pool that is longer than its shortlist."""
        long = (pool for pool, own in self._pools.items() if len(own) > self._counts[pool])
        return {pool: Packs(self._host, _names(self._pools[pool])) for pool in long}

    @cached_property
    def effects(self) -> dict[str, dict[str, float]]:
        """For the list's own pool and one other, how far each shortlisted name moves the model."""
        self.prepare()
        texts = {
            pool: {name: self.carried(name, pool) for name in self._shortlist(pool)}
            for pool in self._pools
        }
        singles = (prompt for each in texts.values() for prompt in each.values())
        self.encodings.prepare(shared=["", *singles, *self._made_up_prompts])
        measured, _ = {}, self.made_up
        for pool, own in texts.items():
            alike = len(self._pools[pool]) <= SMALL_POOL or not self._measures
            effects = [1.0] * len(own) if alike else self._effects(list(own.values())).tolist()
            measured[pool] = dict(zip(own, effects, strict=True))
        return measured

    @cached_property
    def made_up(self) -> Sequence[str]:
        """Made-up names, of people and things in turn.

        T5 and language models read meaning into a name's syllables, so they get the blandest.
        """
        if not (names := self._made_up):
            return MADE_UP
        effects = dict(zip(names, self._effects(self._made_up_prompts).tolist(), strict=True))
        people, things = (sorted(names[first::2], key=effects.__getitem__) for first in (0, 1))
        return [name for pair in zip(people, things, strict=True) for name in pair][: len(MADE_UP)]

    def shortlisted(self) -> Iterator[tuple[str, str]]:
        """Each name that was read by itself, with its prompt."""
        return ((n, self.carried(n, pool)) for pool, own in self.effects.items() for n in own)

    @property
    def _made_up_prompts(self) -> list[str]:
        pools = ("styles", "objects")
        return [self.carried(name, pools[place % 2]) for place, name in enumerate(self._made_up)]

    def _shortlist(self, pool: str) -> list[str]:
        names, count = _names(self._pools[pool]), self._counts[pool]
        if pool not in self.packs:
            return names
        if not self._measures:
            return random.Random(0).sample(names, SMALL_POOL // 2)
        return sorted(self.packs[pool].best(self._effects(self.packs[pool].prompts), count))

    def _effects(self, prompts: Sequence[str]) -> Tensor:
        return self._cache.get(
            self._entry, prompts, lambda: {"all": prompt_effects(self._sampler, prompts)}
        )["all"]


def _names(pool: Sequence[Concept]) -> list[str]:
    return [concept.name for concept in pool]
