"""Which of a list's concepts have their file: those fitted before, and each new one at once."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timezone
from typing import Any

from ..concepts.lists import Concept
from ..concepts.naming import KnownNames
from ..concepts.presets import shipped_pool
from ..concepts.recipe import Recipe
from ..edits.gated.eraser import Eraser
from ..edits.provenance import Provenance
from ..edits.sieve.sieve import Sieve
from ..edits.verdict import ERASED
from ..files.cache import FitCache
from ..files.header import SIEVE
from ..files.later_looks import is_untested, keep_later_look, later_look
from .context import FitContext
from .keys import FitKeys
from .looking import LookMaker
from .method import Method
from .result import Fit, Outcome

_PICTURE_STEPS = 20
"""The hosts' default."""


def picture_rows(context: FitContext) -> float:
    """How many rows at the fit's size are as much work as one picture at the model's own."""
    (height, width), recipe = context.host.native_size, context.recipe
    passes = _PICTURE_STEPS * (1 if recipe.cfg == 1 else 2)
    return passes * height * width / (recipe.size[0] * recipe.size[1])


class FitStore:
    """Knows which concepts of a list have a file, and saves each new one at once."""

    def __init__(
        self,
        context: FitContext,
        cache: FitCache | None,
        listed: Sequence[Concept],
        method: Method,
        identity: Sequence[object],
    ) -> None:
        """`identity` is the fitter's. Without a `cache`, nothing is reused or written."""
        self._context, self.listed, self._method = context, listed, method
        self._keys = FitKeys(context, method, identity)
        self._cache, self._looks = cache, context.part(LookMaker)
        self._settings = context.settings.chosen()
        if method.makes == SIEVE:
            self._settings |= context.settings.sieve.chosen()
        self.outcomes: dict[Concept, Outcome[Any]] = dict(self._reused())
        self._last_saved = time.monotonic()

    @property
    def waiting(self) -> list[Concept]:
        """Those with no file, or with one that its method has not finished with."""
        done = {c for c, outcome in self.outcomes.items() if outcome.eraser.provenance.final}
        return [concept for concept in self.listed if concept not in done]

    def save(self, eraser: Eraser | Sieve, concept: Concept | None = None) -> None:
        """`concept` is as the list spells it, if the eraser has it from an earlier list."""
        concept = concept or eraser.concept
        key, base_key = self._keys.of(concept)
        eraser = eraser if eraser.look else self._looks.with_look(eraser)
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
        file = self._cache.store(eraser, earlier.file if earlier else None) if self._cache else ""
        started, self._last_saved = self._last_saved, time.monotonic()
        seconds = self._last_saved - started + ((earlier and earlier.seconds) or 0)
        self.outcomes[concept] = Outcome[Any](eraser, file, seconds)

    def look_at_reused(self) -> None:
        """Draw a look for each reused file that has no tested one. No file is changed."""
        home = self._context.library.cached_in
        for concept, outcome in self.outcomes.items():
            if outcome.seconds is not None or not is_untested(one := outcome.eraser):
                continue
            if not (look := later_look(one, [home])):
                if not self._looks.can_draw or not (look := self._looks.with_look(one).look):
                    continue
                keep_later_look(one, look, home)
            self.outcomes[concept] = replace(outcome, eraser=replace(one, look=look))

    def result(self, replay_seconds: float) -> Fit[Any]:
        in_order = {concept: self.outcomes[concept] for concept in self.listed}
        costs = self._context.rows.shared, replay_seconds, picture_rows(self._context)
        warnings = (
            *self._typos(),
            *self._looks.warnings,
            *(self._cache.warnings if self._cache else ()),
        )
        return Fit(self._context.recipe, in_order, warnings, self._method.name, *costs)

    def _typos(self) -> Iterator[str]:
        """A gate stays shut for a known name, however near, so a typo of one is pointed out."""
        recipe = self._context.recipe
        known = KnownNames([name for other in recipe.pool for name in other.names], recipe.kind)
        for concept in self.listed:
            if (meant := known.meant_by(concept)) and not self._context.erased.covers(meant):
                yield (
                    f"Did you mean '{meant}' by '{concept.name}'? That is another name, so it is "
                    "not erased. If you did, correct the spelling and fit again."
                )

    def _reused(self) -> Iterator[tuple[Concept, Outcome[Any]]]:
        recipe: Recipe = self._context.recipe
        # A file is stale once a name that its fit took from a pool has joined the list.
        gone = self._context.erased.among([*recipe.pool, *shipped_pool(recipe.preset.pool)])
        gone -= {*recipe.mappings}
        for concept in self.listed:
            for outcome in self._candidates(*self._keys.of(concept)):
                made: Provenance = outcome.eraser.provenance
                if gone.isdisjoint([*made.anchors, *made.mappings]):
                    yield concept, outcome
                    break

    def _candidates(self, key: str, base_key: str) -> Iterator[Outcome[Any]]:
        if not self._cache:
            return
        exact = sorted(self._cache.find(key), key=lambda found: not found[1].provenance.final)
        yield from (Outcome[Any](eraser, file, None) for file, eraser in exact)
        if not self._context.settings.refit:
            for file, eraser in self._cache.find_with_other_loras(base_key, ERASED):
                yield Outcome[Any](eraser, file, None, other_loras=True)
