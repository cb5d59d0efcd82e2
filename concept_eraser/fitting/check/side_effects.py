"""Measures what an edit does to prompts that do not name its concept."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import filterfalse, islice

from ...concepts.lists import Concept
from ...concepts.neighbours import akin_to
from ...concepts.wordings import worded
from ...edits.verdict import LEAST_KEPT
from ...files.shared import Tensors
from ...models.sampling import Sampler
from ..context import Survey
from .edited_model import Subject
from .scoring import LEVELS, kept_share, log_errors
from .screen import Screen

_NAMES, _PICTURES_OF_A_NAME = 3, 2
_UNRELATED = 12
_MOST_NAMED = 20

Reference = Callable[[Sequence[Sequence[str]], bool], Tensors]
"""Gives the unedited picture of each row's first prompt, and its errors under them all."""


class SideEffects:
    def __init__(
        self, survey: Survey, sampler: Sampler, purpose: str, reference: Reference
    ) -> None:
        self._survey, self._sampler, self._purpose = survey, sampler, purpose
        self._reference, self._screen = reference, Screen(survey)
        self.rows = _NAMES * _PICTURES_OF_A_NAME * (sampler.rows(1) + 2 * len(LEVELS))

    def of(
        self, concept: Concept, subject: Subject, anchors: Sequence[str], chance: float
    ) -> tuple[dict[str, float], tuple[str, ...]]:
        """The figures, and what else was hit. A gated edit is sampled only where a gate opens."""
        survey, subject = self._survey, subject.only(concept)
        unrelated = filterfalse(akin_to(concept), survey.company(_UNRELATED))
        names = list(dict.fromkeys([*survey.recipe.keep, *anchors[:2], *unrelated, *anchors[2:]]))
        figures, opened = {"neighbours": 1.0, "drift": 0.0}, []
        if subject.bank and not subject.host and not subject.bank.edits_any_prompt:
            figures["screened"], hits = self._screen.hits(subject.bank, names)
            figures["opened"], opened = len(hits), [hit.label for hit in hits]
            names = [hit.label for hit in hits if hit.is_name]
        lost = []
        for name in names[:_NAMES]:
            kept, drift = self._sampled(name, subject, chance)
            lost += [name] * (kept < LEAST_KEPT)
            figures["neighbours"] = min(figures["neighbours"], kept)
            figures["drift"] = max(figures["drift"], drift)
        return figures, tuple(dict.fromkeys([*lost, *opened]))[:_MOST_NAMED]

    def _sampled(self, name: str, subject: Subject, chance: float) -> tuple[float, float]:
        """The share of its pictures that still show it, and the largest change in one."""
        survey, scenes = self._survey, self._survey.scenes(f"{self._purpose}/{name}", checking=True)
        rows = [
            [worded(template, survey.quote(name)), worded(template, survey.strangers[0])]
            for template in islice(scenes, _PICTURES_OF_A_NAME)
        ]
        before = self._reference(rows, True)
        edited = replace(self._sampler, host=subject.host or survey.host)
        latents = edited.sample([row[0] for row in rows], subject.bank)
        after = log_errors(self._sampler, latents, rows)
        was, now = (errors[:, 1] - errors[:, 0] for errors in (before["errors"], after))
        change = (latents - before["latents"]).flatten(1).square().mean(1).sqrt()
        spread = before["latents"].flatten(1).std(1).clamp_min(1e-6)
        kept = kept_share(now, was, chance)
        return 1.0 if kept is None else kept, float((change / spread).nan_to_num(1e6, 1e6).max())
