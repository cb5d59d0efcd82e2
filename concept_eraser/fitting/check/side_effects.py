"""Measures what an edit does to prompts that do not name its concept."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, filterfalse, islice

from ...concepts.lists import Concept
from ...concepts.neighbours import akin_to
from ...concepts.wordings import worded
from ...edits.gated.gate_type import MEANING, WORDING
from ...edits.verdict import LEAST_KEPT
from ...models.sampling import Sampler
from ..context import FitContext
from ..meaning import word_search
from .edited_model import EditedModel
from .scenes import Scenes
from .scoring import LEVELS, kept_share, log_errors
from .screen import FalseOpenScreen, Hit

_NAMES, _PICTURES_OF_A_NAME = 3, 2
_UNRELATED = 12
_MOST_NAMED, _MOST_HEARD = 20, 12


class SideEffects:
    """Measures the harm that an edit does to other concepts."""

    def __init__(
        self, context: FitContext, sampler: Sampler, purpose: str, scenes: Scenes, brief: bool
    ) -> None:
        self._context, self._sampler, self._purpose = context, sampler, purpose
        self._scenes, self._screen, self._brief = scenes, FalseOpenScreen(context, brief), brief
        self._count, self._carried = _NAMES - brief, context.names.survey.carried
        self.rows = self._count * _PICTURES_OF_A_NAME * (sampler.rows(1) + 2 * len(LEVELS))

    def prompts(self, concept: Concept, anchors: Sequence[str]) -> tuple[list[str], list[str]]:
        """What it reads for a gated eraser: the concept's own prompts, and shared ones."""
        context, names = self._context, self._names(concept, anchors)
        if context.recipe.kind == "explicit":
            return [], [p for name in names[: self._count] for p in chain(*self._in_scenes(name))]
        shared = [*map(self._carried, [*names, "", context.names.made_up[0]])]
        return [self._carried(concept.name)], shared + [
            h.prompt for h in self._screen.few
        ] * self._brief

    def of(
        self, concept: Concept, edited_model: EditedModel, anchors: Sequence[str], chance: float
    ) -> tuple[dict[str, float], tuple[str, ...]]:
        """The figures, and what else was hit. A gated edit is sampled only where a gate opens."""
        context, edited_model = self._context, edited_model.only(concept)
        names, figures = self._names(concept, anchors), {"neighbours": 1.0, "drift": 0.0}
        tried, opened = {name: self._in_scenes(name) for name in names[: self._count]}, []
        if edited_model.bank and not edited_model.host and not edited_model.bank.edits_any_prompt:
            figures["screened"], hits = self._screen.hits(edited_model.bank, names)
            hits = self._mistaken(concept, hits, spared=[*context.recipe.keep, *anchors])
            figures["opened"], opened = len(hits), [hit.label for hit in hits]
            tried = {hit.label: self._as_screened(hit) for hit in hits if hit.is_name}
        lost = []
        for name, rows in islice(tried.items(), self._count):
            kept, drift = self._sampled(rows, edited_model, chance)
            lost += [name] * (kept < LEAST_KEPT)
            figures["neighbours"] = min(figures["neighbours"], kept)
            figures["drift"] = max(figures["drift"], drift)
        return figures, tuple(dict.fromkeys([*lost, *opened]))[:_MOST_NAMED]

    def _names(self, concept: Concept, anchors: Sequence[str]) -> list[str]:
        """A brief screen has the unrelated ones among its own."""
        context = self._context
        count = 0 if self._brief and context.recipe.kind != "explicit" else _UNRELATED
        unrelated = filterfalse(akin_to(concept), context.names.company(count))
        return list(dict.fromkeys([*context.recipe.keep, *anchors[:2], *unrelated, *anchors[2:]]))

    def _mistaken(self, concept: Concept, hits: Sequence[Hit], spared: Sequence[str]) -> list[Hit]:
        """A gate is right to open on a kind of the concept, or on a sentence that describes it."""
        asked = [hit for hit in hits if hit.by in (MEANING, WORDING) and hit.label not in spared]
        words = {hit.label: [hit.prompt] * word_search.PICTURES for hit in asked[:_MOST_HEARD]}
        named, blank = ([self._carried(n)] * word_search.PICTURES for n in (concept.name, ""))
        heard = word_search.hear(self._context, named, blank, words)
        return [
            hit
            for hit in hits
            if not (how := heard.get(hit.label))
            or not (how.draws_it if hit.is_name else how.includes_it)
        ]

    def _as_screened(self, hit: Hit) -> list[list[str]]:
        return [[hit.prompt, self._carried(self._context.names.made_up[0])]] * _PICTURES_OF_A_NAME

    def _in_scenes(self, name: str) -> list[list[str]]:
        """For each picture, its prompt and the same with a made-up name."""
        context = self._context
        scenes = context.prompts.scenes(f"{self._purpose}/{name}", checking=True)
        return [
            [
                worded(template, each)
                for each in (context.prompts.quote(name), context.names.made_up[0])
            ]
            for template in islice(scenes, _PICTURES_OF_A_NAME)
        ]

    def _sampled(
        self, rows: Sequence[Sequence[str]], edited_model: EditedModel, chance: float
    ) -> tuple[float, float]:
        """The share of a name's pictures that still show it, and the largest change in one."""
        context, before = self._context, self._scenes.reference(rows, pictures=True)
        edited = replace(self._sampler, host=edited_model.host or context.host)
        latents = edited.sample([row[0] for row in rows], edited_model.bank)
        after = log_errors(self._sampler, latents, rows)
        was, now = (errors[:, 1] - errors[:, 0] for errors in (before["errors"], after))
        change = (latents - before["latents"]).flatten(1).square().mean(1).sqrt()
        spread = before["latents"].flatten(1).std(1).clamp_min(1e-6)
        kept = kept_share(now, was, chance)
        return 1.0 if kept is None else kept, float((change / spread).nan_to_num(1e6, 1e6).max())
