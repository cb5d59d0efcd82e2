"""Asks an image model whether a concept is gone. It shares no weights with the denoiser."""

from __future__ import annotations

from dataclasses import replace

import torch
from torch import Tensor

from ...concepts.lists import Concept
from ...concepts.wordings import worded
from ...edits.verdict import JUDGE_SEES, JUDGED
from ...models.pictures import Judge
from ...models.sampling import Sampler
from ..context import FitContext
from .edited_model import EditedModel
from .scenes import Scenes

_PICTURES = 6
_SURE = 2.5
"""In standard errors."""


class SecondJudge:
    """Draws each scene with the concept, with its mapping, and with the concept and the edit."""

    def __init__(self, context: FitContext, sampler: Sampler, scenes: Scenes) -> None:
        self._context, self._sampler, self._scenes = context, sampler, scenes
        self.rows = sampler.rows(3 * _PICTURES) if context.judge else 0
        self._latest: tuple[object, Tensor, Tensor] = None, torch.empty(0), torch.empty(0)

    def figures(
        self, concept: Concept, edited_model: EditedModel, mapping: str
    ) -> dict[str, float]:
        """There are none without a judge. One that cannot see the concept says only that."""
        if not (judge := self._context.judge):
            return {}
        drawn = self._scenes.drawn(concept)[:_PICTURES]
        if self._latest[0] != (concept, mapping):
            self._latest = (concept, mapping), *self._unedited(judge, drawn, mapping)
        _, before, without = self._latest
        if judge.references is None:  # Each picture is compared with the others.
            likes = before.sum(0) - before
        else:
            likes = judge.see(judge.references).mean(0)
        seen = ((before - without) * likes).sum(1)
        if not seen.mean() > _SURE * seen.std() / len(seen) ** 0.5:
            return {JUDGE_SEES: 0.0}
        edited = replace(self._sampler, host=edited_model.host or self._context.host)
        after = judge.see(edited.sample(drawn, edited_model.bank).nan_to_num(0, 0, 0))
        shown = ((after - without) * likes).sum(1) > seen.mean() / 2
        left = float(shown.float().mean())
        return {JUDGE_SEES: 1.0, JUDGED: left, f"{JUDGED}_pictures": len(drawn)}

    def _unedited(self, judge: Judge, drawn: list[str], mapping: str) -> tuple[Tensor, Tensor]:
        instead = self._context.prompts.quote(mapping)
        mapped = [worded(template, instead) for template in self._scenes.templates[:_PICTURES]]
        self._context.encodings.prepare([*drawn, *mapped])
        return judge.see(self._sampler.sample(drawn)), judge.see(self._sampler.sample(mapped))
