"""A sieve's fit with the check around it: on the negated prompts before, and on lambda after."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

from torch import Tensor

from ...concepts.lists import Concept
from ...concepts.neighbours import Neighbours
from ...edits.sieve.deltas import deltas_of
from ...edits.sieve.sieve import Sieve
from ...edits.verdict import ERASED, UNKNOWN, WEAK, Finding
from ...models.sampling import Sampler
from ..check.checker import Checker
from ..check.edited_model import EditedModel
from ..check.unasked import UnaskedProbe
from ..context import FitContext
from .negation import Negation
from .trainer import Trainer

BUDGET = 8_000
"""Denoiser rows for one concept, at the default settings."""
_MOST_NEGATED = 0.15
"""The paper's own negated sets show the concept in about a tenth of their pictures."""
_MOST_TRIES = 7
_CLOSE_ENOUGH = 1.1


class Calibrator:
    """Wraps a trainer in checks, which choose its negation and then its lambda."""

    def __init__(self, context: FitContext, trainer: Trainer, probe: UnaskedProbe) -> None:
        self.context, self._trainer, self._probe = context, trainer, probe
        self._checker = Checker(context, probe=probe)
        self._full_check = self._checker.first_rows + self._checker.rows
        self.rows = trainer.rows + 2 * self._checker.first_rows + self._checker.rows
        """What a concept costs if its first try passes."""
        self.budget = max(BUDGET, trainer.rows + _MOST_TRIES * self._full_check)

    def fit(self, concept: Concept, near: Neighbours) -> Sieve:
        limit, tried = self.context.rows.own + self.budget, list[str]()
        negation, lacks = self._negation(concept, near, tried)
        sieve = self._trainer.fit(concept, near, negation)
        tried += sieve.provenance.tried
        # Judged against a replacement that shows it too, the concept would pass for unknown.
        mapping = self.context.names.mappings(near)[0] if negation.noise else negation.mapping
        sieve, finding = self._calibrated(sieve, near, mapping if lacks else "", limit, tried)
        judged = replace(
            sieve.provenance, verdict=finding.verdict, figures=finding.figures, tried=tuple(tried),
            also_hit=finding.also_hit,
        )  # fmt: skip
        return replace(sieve, provenance=judged)

    def _negation(
        self, concept: Concept, near: Neighbours, tried: list[str]
    ) -> tuple[Negation, bool]:
        """The first whose pictures lack the concept, or else the best."""
        negations, shares = self._trainer.negations(concept, near), {}
        for negation in negations:
            draw = partial(self._draw_negated, negation)
            if (share := self._checker.shown(concept, draw, near.anchors)) is None:
                return negation, True
            tried.append(f"negated by {negation}: still in {share:.0%}")
            shares[negation] = share
            if share <= _MOST_NEGATED:
                return negation, True
        return min(shares, key=shares.__getitem__), False

    def _draw_negated(
        self, negation: Negation, sampler: Sampler, scenes: list[tuple[str, str]]
    ) -> Tensor:
        prompts = [negation.encode(self.context, *scene, seed) for seed, scene in enumerate(scenes)]
        return sampler.draw(prompts, sampler.noise(range(len(prompts))))

    def _calibrated(
        self, sieve: Sieve, near: Neighbours, mapping: str, limit: int, tried: list[str]
    ) -> tuple[Sieve, Finding]:
        """Steps up while it is weak and down while it spills, and then halves the gap."""
        context, host, stride = self.context, self.context.host, self._trainer.stride
        low, high, poor = 0.0, math.inf, list[tuple[Sieve, Finding]]()
        for attempt in range(_MOST_TRIES):
            edited_model = EditedModel(host=host.with_deltas(deltas_of([sieve], host.weights())))
            finding = self._checker.check(sieve.concept, edited_model, near.anchors, mapping)
            tried.append(f"lambda {sieve.scale:.3g}: {finding.verdict}")
            if attempt and finding.verdict == ERASED:
                # Of several tries, one may suit these very seeds by luck.
                fresh = Checker(context, attempt, probe=self._probe)
                confirmed = fresh.check(sieve.concept, edited_model, near.anchors, mapping)
                tried[-1] += f", and on fresh seeds {confirmed.verdict}"
                finding = finding if confirmed.verdict == UNKNOWN else confirmed
            if finding.verdict in (ERASED, UNKNOWN):
                return sieve, finding
            poor.append((sieve, finding))
            low, high = (sieve.scale, high) if finding.verdict == WEAK else (low, sieve.scale)
            next_try = self._full_check + self._checker.unasked_rows(sieve.concept)
            if high < _CLOSE_ENOUGH * low or context.rows.own + 2 * next_try > limit:
                break
            scale = low * stride if high == math.inf else (low * high) ** 0.5 or high / stride
            sieve = replace(sieve, scale=scale)
        return min(poor, key=lambda pair: pair[1].fault)
