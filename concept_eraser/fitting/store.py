"""Which of a list's concepts have their file: those fitted before, and each new one at once."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from typing import Any, Generic

from ..concepts.lists import Concept, merge_repeats, parse_concepts
from ..concepts.naming import KnownNames
from ..concepts.presets import preset_for, shipped_pool
from ..concepts.settings import Recipe
from ..edits.provenance import Provenance
from ..edits.verdict import ERASED
from ..errors import EraserError
from ..files.cache import FitCache
from ..files.library import Fitted
from .context import FitContext
from .keys import FitKeys


@dataclass(frozen=True)
class Outcome(Generic[Fitted]):
    """What a fit made or reused for one concept."""

    eraser: Fitted
    """A gated eraser, or a sieve."""
    file: str
    """Its name in the library."""
    seconds: float | None
    """None if it was reused."""
    other_loras: bool = False
    """Whether it was reused although it was fitted with other LoRAs."""


@dataclass(frozen=True)
class Fit(Generic[Fitted]):
    """The result of fitting a list: an eraser or a sieve for each concept, and what it cost."""

    recipe: Recipe
    outcomes: Mapping[Concept, Outcome[Fitted]]
    """In the order of the list, and by the names as it spells them."""
    warnings: tuple[str, ...]
    method: str = "gloce"
    shared_rows: int = 0
    """Denoiser rows that are in no eraser's cost, because later fits reuse their results."""
    replay_seconds: float = 0.0

    @property
    def erasers(self) -> tuple[Fitted, ...]:
        return tuple(outcome.eraser for outcome in self.outcomes.values())

    @property
    def fresh(self) -> list[Outcome[Fitted]]:
        return [outcome for outcome in self.outcomes.values() if outcome.seconds is not None]


class FitStore(Generic[Fitted]):
    """Knows which concepts of a list have a file, and saves each new one at once."""

    def __init__(
        self,
        context: FitContext,
        listed: Sequence[Concept],
        keys: FitKeys,
        cache: FitCache[Fitted],
        settings: Mapping[str, Any],
    ) -> None:
        """`settings` are recorded in the new files."""
        self._context, self._listed, self._keys, self._settings = context, listed, keys, settings
        self._cache: FitCache[Fitted] = cache
        self.outcomes: dict[Concept, Outcome[Fitted]] = dict(self._reused())

    def save(self, eraser: Fitted, started: float, concept: Concept | None = None) -> None:
        """`concept` is as the list spells it, if the eraser has it from an earlier list."""
        concept = concept or eraser.concept
        key, base_key = self._keys.of(concept)
        provenance = replace(
            eraser.provenance,
            key=key,
            base_key=base_key,
            checkpoint=self._context.fingerprint.checkpoint,
            created=datetime.now(timezone.utc).isoformat(timespec="milliseconds"),
            settings=self._settings,
            size=self._context.recipe.size,
        )
        eraser, earlier = replace(eraser, provenance=provenance), self.outcomes.get(concept)
        file = self._cache.store(eraser, earlier.file if earlier else None)
        seconds = time.monotonic() - started + ((earlier and earlier.seconds) or 0)
        self.outcomes[concept] = Outcome(eraser, file, seconds)

    def fit(self, method: str, replay_seconds: float = 0.0) -> Fit[Fitted]:
        in_order = {concept: self.outcomes[concept] for concept in self._listed}
        costs = self._context.rows.shared, replay_seconds
        warnings = (*self._typos(), *self._cache.warnings)
        return Fit(self._context.recipe, in_order, warnings, method, *costs)

    def _typos(self) -> Iterator[str]:
        """A gate stays shut for a known name, however near, so a typo of one is pointed out."""
        recipe = self._context.recipe
        known = KnownNames([name for other in recipe.pool for name in other.names], recipe.kind)
        for concept in self._listed:
            if (meant := known.meant_by(concept)) and not self._context.erased.covers(meant):
                yield (
                    f"Did you mean '{meant}' by '{concept.name}'? That is another name, so it is "
                    "not erased. If you did, correct the spelling and fit again."
                )

    def _reused(self) -> Iterator[tuple[Concept, Outcome[Fitted]]]:
        recipe: Recipe = self._context.recipe
        # A file is stale once a name that its fit took from a pool has joined the list.
        gone = self._context.erased.among([*recipe.pool, *shipped_pool(recipe.preset.pool)])
        gone -= {*recipe.mappings}
        for concept in self._listed:
            for outcome in self._candidates(*self._keys.of(concept)):
                made: Provenance = outcome.eraser.provenance
                if gone.isdisjoint([*made.anchors, *made.mappings]):
                    yield concept, outcome
                    break

    def _candidates(self, key: str, base_key: str) -> Iterator[Outcome[Fitted]]:
        exact = sorted(self._cache.find(key), key=lambda found: not found[1].provenance.final)
        yield from (Outcome(eraser, file, None) for file, eraser in exact)
        if not self._context.settings.refit:
            for file, eraser in self._cache.find_with_other_loras(base_key, ERASED):
                yield Outcome(eraser, file, None, other_loras=True)


def listed_concepts(text: str, kind: str) -> tuple[Concept, ...]:
    typed = [concept.names for concept in parse_concepts(text)]
    listed = merge_repeats([*((phrase,) for phrase in preset_for(kind).phrases), *typed])
    if not listed:
        raise EraserError(
            "The concept list is empty. Type what to erase, with commas or line breaks between "
            "concepts."
        )
    return listed
