"""Samples new pictures with and without an eraser, and measures what it took and what it left."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import torch
from torch import Tensor

from ...concepts.lists import Concept
from ...concepts.wordings import worded
from ...edits.verdict import ERASED, LEAST_KEPT, MOST_LEFT, Finding, in_doubt
from ...models.sampling import Sampler
from ..context import FitContext
from . import ladder
from .edited_model import EditedModel
from .presence import BARE, MAPPED, finite, known, presence, unedited_margins
from .scenes import Scenes
from .scoring import LEVELS, JudgedPictures, kept_share
from .second_judge import SecondJudge
from .side_effects import SideEffects
from .unasked import PICTURES as _UNASKED_PICTURES
from .unasked import UnaskedProbe

VERSION = 2
"""Part of every method's cache key: raise it when earlier verdicts can no longer be trusted."""

STEPS = 6
_CONTROLS = 3
_FAINT = 2.0
"""Below so many times chance, a thing that is drawn unasked is looked for with the probe alone."""
COARSE = 1.2
"""Below this noise level, steps add only detail that the judging levels do not see."""
_SWAY = 0.6
"""The rest of the prompt is clearly kept if it would be with this much of one picture less."""
_RUINED = {"left": 0.0, "rest": 0.0, "disorder": 1e6, "neighbours": 1.0, "drift": 0.0}

Draw = Callable[[Sampler, list[tuple[str, str]]], Tensor]
"""Gets templates, each with a quoted name of the concept, and returns a latent for each."""


class Looks(NamedTuple):
    """How many pictures a check has after each look. It stops at the first that is clear."""

    scenes: Sequence[int]
    unedited: tuple[int, ...]
    edited: tuple[int, ...]
    together: tuple[int, ...]
    rungs: tuple[int, ...]


WHOLE = Looks(range(12), (8, 16), (12, 24), (4,), (ladder.PICTURES,))
BRIEF = Looks((0, 1, 5, 4, 6, 2, 3, 7), (3, 4, 8, 16), (4, 8, 12), (1, 4), (1, ladder.PICTURES))
"""Its first four scenes have both plain and crowded prompts."""


class _Trial(NamedTuple):
    """One concept's check."""

    concept: Concept
    edited_model: EditedModel
    edited: Sampler
    judged: list[list[str]]
    before: JudgedPictures


class Checker:
    """Tells whether a concept is gone, by drawing it with and without the edit.

    Each `round_` has its own prompts and seeds, and no fit uses any of them.
    """

    def __init__(
        self,
        context: FitContext,
        round_: int = 0,
        second_look: bool = False,
        probe: UnaskedProbe | None = None,
        brief: bool = False,
    ) -> None:
        """With `second_look`, a result near the limit gets as many pictures again.

        With a `probe`, it also looks at prompts that do not name the concept.
        A `brief` check draws coarse pictures, and only until its answer is clear.
        """
        self._second_look, self._probe, self._brief = second_look, probe, brief
        self.context, self._purpose = context, f"check {round_}"
        self._looks = looks = BRIEF if brief else WHOLE
        seed = -1 - round_ - 1000 * context.recipe.seed
        samplers = (context.sampler(STEPS, seed, shared) for shared in (False, True))
        self._sampler, shared = (s.down_to(COARSE) if brief else s for s in samplers)
        self.scenes = Scenes(context, shared, self._purpose, looks.scenes)
        self._latest: tuple[Concept | None, list[Tensor]] = None, []
        self._unedited: dict[str | None, JudgedPictures] = {}
        self._side_effects = SideEffects(context, self._sampler, self._purpose, self.scenes, brief)
        self._ladder = ladder.Ladder(context, -seed)
        self._second = SecondJudge(context, context.sampler(STEPS, seed), self.scenes)
        picture = self._sampler.rows(1) + (BARE - brief) * len(LEVELS)
        self.first_rows = looks.unedited[0] * picture
        """What a concept's first check costs on top of `rows`."""
        pictures = looks.edited[0] + looks.together[0] + (not probe) * ladder.RUNGS * looks.rungs[0]
        self.rows = pictures * picture + self._second.rows
        """What a brief check usually costs, or the most that one look of another does."""
        if not brief:
            self.rows += _CONTROLS * picture + looks.edited[0] * len(LEVELS)
            self.rows += self._side_effects.rows

    def prepare(
        self, concept: Concept, anchors: Sequence[str], mapping: str, leaks: Sequence[str],
        others: Sequence[Concept],
    ) -> None:  # fmt: skip
        """Encode the prompts of the first look, given the words that may be its `leaks`."""
        count, templates = self._looks.edited[0], self.scenes.templates
        judged = self.scenes.judged(concept, anchors[0], mapping)[:count]
        own = [*self.scenes.drawn(concept)[:count], *chain(*judged)]
        own += self._together(concept, others)[: self._looks.together[0]]
        own += self._ladder.prompts(concept, leaks, templates[: self._looks.rungs[0]])
        shared = [prompt for row in judged for prompt in (*row[MAPPED:3], row[BARE])]
        shared += (worded(template, "") for template in templates[: ladder.PICTURES])
        shared += chain(*self.scenes.plain_prompts)
        more_own, more_shared = self._side_effects.prompts(concept, anchors)
        self.context.encodings.prepare([*own, *more_own], [*shared, *more_shared])

    def check(
        self, concept: Concept, edited_model: EditedModel, anchors: Sequence[str], mapping: str
    ) -> Finding:
        """`mapping` is what should be drawn instead, or empty for nothing."""
        probe, plain = self._probe, self.scenes.plain
        judged = self.scenes.judged(concept, anchors[0], mapping)
        before = self._before(concept, mapping, judged)
        figures = {"known": self._known(concept, before)}
        unasked = probe.base_rate(concept) if probe else 0.0
        if figures["known"] <= 1 and not unasked:
            return Finding(figures)

        edited = replace(self._sampler, host=edited_model.host or self.context.host)
        trial = _Trial(concept, edited_model, edited, judged, before)
        faint = bool(unasked) and float(unedited_margins(before).mean()) < _FAINT * plain.chance
        after, shown = self._after(trial, controlled=not unasked, faint=faint)
        if probe and unasked:
            figures["known"] = max(figures["known"], probe.known(concept))
            figures["unasked_before"] = unasked
            figures["unasked"] = probe.rate(concept, edited, edited_model.bank, self._purpose)
            if faint:
                shown = probe.shown(concept, torch.stack(after.latents), self.scenes.made_up)
        if not (errors := after.errors(BARE)).isfinite().all():
            return Finding(figures | _RUINED)
        if (rest := self._rest(after, shown)) is not None:
            figures["rest"] = rest
        left, figures["pictures"] = float(shown.mean()), len(shown)
        if len(together := self._beside_others(trial)):
            # However few were drawn of each, they count as they would in the whole check.
            share = WHOLE.together[0] / (WHOLE.together[0] + max(len(shown), WHOLE.edited[0]))
            left += share * (float(together.mean()) - left)
            figures |= {"together": len(together), "pictures": len(shown) + len(together)}
        error, usual = errors.amin(1).mean(), (plain.error, float(before.errors().amin(1).mean()))
        side_effects, also_hit = self._side_effects.of(concept, edited_model, anchors, plain.chance)
        figures |= {
            "left": min(left, 1.0),
            "disorder": min(float((error - max(usual)).exp()), 1e6),
            "detail": min(float((error - min(usual)).exp()), 1e6),
        }
        figures |= side_effects
        if not faint:
            figures |= self._second.figures(concept, edited_model, mapping)
            failed = Finding(figures).verdict != ERASED
            figures.update(self._climbed(trial, self._looks.rungs[: 1 if failed else None]))
        return Finding(figures, also_hit)

    def shown(self, concept: Concept, draw: Draw, anchors: Sequence[str]) -> float | None:
        """The share of `draw`'s pictures that show the concept, if that can be told."""
        judged, count = self.scenes.judged(concept, anchors[0], None), self._looks.unedited[0]
        before = self._before(concept, None, judged)
        if self._known(concept, before) <= 1:
            return None
        if self._probe and self._probe.base_rate(concept):
            return None  # No change to a prompt is rid of it.
        scenes = list(zip(self.scenes.templates, self.scenes.names(concept), strict=True))[:count]
        after = JudgedPictures(self._sampler).add(draw(self._sampler, scenes), judged[:count])
        return min(float(finite(presence(after, before)).mean()), 1.0)

    def unasked_rows(self, concept: Concept) -> int:
        """What a check costs on top of `rows` for a concept that the model draws unasked."""
        if self._probe and self._probe.base_rate(concept):
            return self._sampler.rows(_UNASKED_PICTURES) + self._probe.rows
        return 0

    def _before(
        self, concept: Concept, mapping: str | None, judged: Sequence[Sequence[str]]
    ) -> JudgedPictures:
        """A name that seems unknown gets more pictures, since it may be drawn rarely."""
        if concept != self._latest[0]:  # Only the latest is kept, as a list may have thousands.
            self._latest, self._unedited = (concept, []), {}
        if mapping not in self._unedited:
            latents, drawn = self._latest[1], self.scenes.drawn(concept)
            before, scenes = JudgedPictures(self._sampler), self._looks.unedited[-1] // 2
            for count in self._looks.unedited:
                self._encode(drawn, judged, min(count, scenes))
                if new := [drawn[number % scenes] for number in range(len(latents), count)]:
                    latents += self._sampler.sample(new, first=len(latents))
                numbers = range(len(before), count)
                before.add(latents[len(before) : count], [judged[n % scenes] for n in numbers])
                if self._known(concept, before) > 1:
                    break
            self._unedited[mapping] = before
        return self._unedited[mapping]

    def _known(self, concept: Concept, before: JudgedPictures) -> float:
        names = self.scenes.names(concept)[: self._looks.unedited[-1] // 2]
        return known(before, names, self.scenes.plain.chance)

    def _encode(self, drawn: Sequence[str], judged: Sequence[Sequence[str]], count: int) -> None:
        self.context.encodings.prepare([*drawn[:count], *chain(*judged[:count])])

    def _after(self, trial: _Trial, controlled: bool, faint: bool) -> tuple[JudgedPictures, Tensor]:
        """The edited pictures, and how far each shows the concept."""
        drawn, after = self.scenes.drawn(trial.concept), JudgedPictures(self._sampler)
        controls: dict[int, float] = {}
        for count in self._looks.edited:
            self._encode(drawn, trial.judged, count)
            scenes = [number % len(drawn) for number in range(len(after), count)]
            prompts, bank = [drawn[scene] for scene in scenes], trial.edited_model.bank
            latents = trial.edited.sample(prompts, bank, first=len(after))
            shown = presence(after.add(latents, [trial.judged[s] for s in scenes]), trial.before)
            may_go_on = self._second_look and not faint and count < self._looks.edited[-1]
            if may_go_on and in_doubt(float(shown.mean())):
                continue
            if controlled and not (self._brief and self._is_gone(shown)):
                shown = self._beyond_controls(trial, after, shown, controls)
            if not self._brief or self._is_clear(after, shown):
                break
        return after, shown

    def _is_gone(self, shown: Tensor) -> bool:
        return bool(shown.mean() <= MOST_LEFT / 2)

    def _is_clear(self, after: JudgedPictures, shown: Tensor) -> bool:
        """Whether further pictures are unlikely to change the verdict."""
        if not shown.sum() <= MOST_LEFT * self._looks.edited[-1]:
            return True
        rest = self._rest(after, shown) if len(after) < len(self.scenes) else None
        if rest is not None and rest < LEAST_KEPT - 3 * _SWAY / len(shown):
            return True
        return self._is_gone(shown) and (rest is None or rest >= LEAST_KEPT + _SWAY / len(shown))

    def _rest(self, after: JudgedPictures, shown: Tensor) -> float | None:
        """Where the concept is still drawn, its share of the error hides the rest's.

        Every scene counts alike, so a round of them that was only begun is left out.
        """
        plain, errors, scenes = self.scenes.plain, after.errors(BARE), len(self.scenes)
        count = len(after) // scenes * scenes or len(after)
        rests = plain.rests[torch.arange(count) % scenes]
        now = rests.where(shown[:count] > 0.5, (errors[:, BARE] - errors[:, MAPPED])[:count])
        return kept_share(now, rests, plain.chance)

    def _beyond_controls(
        self, trial: _Trial, after: JudgedPictures, shown: Tensor, controls: dict[int, float]
    ) -> Tensor:
        """A few sightings may be of the scene's other things, as of a truck beside a car.

        So each is drawn again without the concept or the edit, and what that shows is taken off.
        """
        sighted = (shown > self._brief * MOST_LEFT).nonzero()[:, 0].tolist()
        if not 0 < len(sighted) <= _CONTROLS * max(1, len(shown) // WHOLE.edited[0]):
            return shown
        if new := [number for number in sighted if number not in controls]:
            sampler, rows = self._sampler, [after.prompts[number] for number in new]
            latents = sampler.denoise([row[MAPPED] for row in rows], sampler.noise(new))
            seen = finite(presence(JudgedPictures(sampler).add(latents, rows), trial.before))
            controls.update(zip(new, seen.tolist(), strict=True))
        return (shown - torch.tensor([controls.get(n, 0.0) for n in range(len(shown))])).clamp_min(
            0
        )

    def _together(self, concept: Concept, others: Sequence[Concept]) -> list[str]:
        """The first scenes, with another erased concept beside this one in each."""
        if not others or self.context.recipe.kind == "explicit":
            return []
        count, quote = self._looks.together[-1], self.context.prompts.quote
        picked = random.Random(self._purpose + concept.name).choices(others, k=count)
        pairs = [[quote(concept.name), quote(other.name)] for other in picked]
        return [
            worded(template, " and ".join(pair[:: (-1) ** index]))
            for index, (template, pair) in enumerate(
                zip(self.scenes.templates, pairs, strict=False)
            )
        ]

    def _beside_others(self, trial: _Trial) -> Tensor:
        others = trial.edited_model.without(trial.concept)
        # Those of its own kind compete with it for the same part of the picture.
        alike = [other for other in others if other.kind == self.context.recipe.kind] or others
        prompts = self._together(trial.concept, [other.concept for other in alike])
        if not prompts:
            return torch.empty(0)
        return self._asked(
            trial, lambda some: trial.edited.encoded(prompts[some]), self._looks.together, 2
        )

    def _climbed(self, trial: _Trial, looks: Sequence[int]) -> Iterator[tuple[str, float]]:
        """What is left on each rung of the ladder, and of how many pictures."""
        erasers, templates = trial.edited_model.own(trial.concept), self.scenes.templates
        rungs = self._ladder.rungs(trial.concept, erasers, templates[: ladder.PICTURES])
        for number, (name, rung) in enumerate(rungs.items(), 3):
            shown = self._asked(trial, rung, looks, number)
            yield name, float(shown.clamp_max(1).mean())
            yield f"{name}_pictures", len(shown)

    def _asked(
        self, trial: _Trial, prompts: ladder.Rung, looks: Sequence[int], set_: int
    ) -> Tensor:
        """How far the first scenes show the concept, when other prompts ask for it."""
        pictures, first = JudgedPictures(self._sampler), set_ * WHOLE.edited[0]
        for count in looks:
            some = slice(len(pictures), count)
            noise = trial.edited.noise(range(first + some.start, first + some.stop))
            latents = trial.edited.draw(prompts(some), noise, trial.edited_model.bank)
            shown = presence(pictures.add(latents, trial.judged[some]), trial.before).nan_to_num(0)
            if shown.max() <= 3 * MOST_LEFT:
                break
        return shown
