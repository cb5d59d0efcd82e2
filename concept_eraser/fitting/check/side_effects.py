"""Measures what an edit does to prompts that do not name its concept."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import filterfalse, islice

from ...concepts.lists import Concept
from ...concepts.neighbours import akin_to
from ...concepts.wordings import worded
from ...edits.gated.gate_type import MEANING, WORDING
from ...edits.verdict import LEAST_KEPT
from ...files.shared import Tensors
from ...models.sampling import Sampler
from ..context import FitContext
from ..meaning.fitter import MeaningFitter
from ..meaning.word_search import hear
from .edited_model import EditedModel
from .scoring import LEVELS, kept_share, log_errors
from .screen import FalseOpenScreen, Hit

_NAMES, _PICTURES_OF_A_NAME = 3, 2
_UNRELATED = 12
_MOST_NAMED, _MOST_HEARD = 20, 12

Reference = Callable[[Sequence[Sequence[str]], bool], Tensors]
"""Gives the unedited picture of each row's first prompt, and its errors under them all."""


class SideEffects:
    """Measures the harm that an edit does to other concepts."""

    def __init__(
        self, context: FitContext, sampler: Sampler, purpose: str, reference: Reference
    ) -> None:
        self._context, self._sampler, self._purpose = context, sampler, purpose
        self._reference, self._screen = reference, FalseOpenScreen(context)
        self.rows = _NAMES * _PICTURES_OF_A_NAME * (sampler.rows(1) + 2 * len(LEVELS))

    def of(
        self, concept: Concept, edited_model: EditedModel, anchors: Sequence[str], chance: float
    ) -> tuple[dict[str, float], tuple[str, ...]]:
        """The figures, and what else was hit. A gated edit is sampled only where a gate opens."""
        context, edited_model = self._context, edited_model.only(concept)
        unrelated = filterfalse(akin_to(concept), context.names.company(_UNRELATED))
        names = list(dict.fromkeys([*context.recipe.keep, *anchors[:2], *unrelated, *anchors[2:]]))
        figures, opened = {"neighbours": 1.0, "drift": 0.0}, []
        if edited_model.bank and not edited_model.host and not edited_model.bank.edits_any_prompt:
            figures["screened"], hits = self._screen.hits(edited_model.bank, names)
            hits = self._mistaken(concept, hits, spared=[*context.recipe.keep, *anchors])
            figures["opened"], opened = len(hits), [hit.label for hit in hits]
            names = [hit.label for hit in hits if hit.is_name]
        lost = []
        for name in names[:_NAMES]:
            kept, drift = self._sampled(name, edited_model, chance)
            lost += [name] * (kept < LEAST_KEPT)
            figures["neighbours"] = min(figures["neighbours"], kept)
            figures["drift"] = max(figures["drift"], drift)
        return figures, tuple(dict.fromkeys([*lost, *opened]))[:_MOST_NAMED]

    def _mistaken(self, concept: Concept, hits: Sequence[Hit], spared: Sequence[str]) -> list[Hit]:
        """A gate is right to open on a kind of the concept, or on a sentence that describes it."""
        asked = [
            hit.label for hit in hits if hit.by in (MEANING, WORDING) and hit.label not in spared
        ]
        templates = MeaningFitter(self._context).templates
        heard = hear(self._context, concept.name, asked[:_MOST_HEARD], templates)
        return [
            hit
            for hit in hits
            if not (how := heard.get(hit.label))
            or not (how.draws_it if hit.is_name else how.includes_it)
        ]

    def _sampled(self, name: str, edited_model: EditedModel, chance: float) -> tuple[float, float]:
        """The share of its pictures that still show it, and the largest change in one."""
        context = self._context
        scenes = self._context.prompts.scenes(f"{self._purpose}/{name}", checking=True)
        rows = [
            [
                worded(template, context.prompts.quote(name)),
                worded(template, context.names.made_up[0]),
            ]
            for template in islice(scenes, _PICTURES_OF_A_NAME)
        ]
        before = self._reference(rows, True)
        edited = replace(self._sampler, host=edited_model.host or context.host)
        latents = edited.sample([row[0] for row in rows], edited_model.bank)
        after = log_errors(self._sampler, latents, rows)
        was, now = (errors[:, 1] - errors[:, 0] for errors in (before["errors"], after))
        change = (latents - before["latents"]).flatten(1).square().mean(1).sqrt()
        spread = before["latents"].flatten(1).std(1).clamp_min(1e-6)
        kept = kept_share(now, was, chance)
        return 1.0 if kept is None else kept, float((change / spread).nan_to_num(1e6, 1e6).max())
