"""Samples new pictures with and without an eraser, and measures what it took and what it left."""

from __future__ import annotations

import random
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import cycle, islice
from statistics import fmean, stdev
from typing import NamedTuple

import torch
from torch import Tensor

from ...concepts.lists import Concept
from ...concepts.wordings import forms, worded
from ...edits.verdict import Finding, in_doubt
from ...files.shared import Tensors
from ...models.sampling import Sampler
from ..context import FitContext
from ..faults import not_finite
from . import ladder
from .edited_model import EditedModel
from .scoring import LEVELS, PLAINLY_THERE, kept_share, log_errors
from .side_effects import SideEffects
from .unasked import PICTURES as _UNASKED_PICTURES
from .unasked import UnaskedProbe

VERSION = 2
"""Part of the cache key: raise it when the same eraser could get another verdict."""

STEPS = 6
_PICTURES = 12
_UNEDITED_PICTURES = 8
_PICTURES_TOGETHER = 4
_CONTROLS = 3
_WEIGHTS = (1.0, 1.0, 1.3, 1.0, 0.8, 1.0, 1.0)
_IDLE_WORDS = ", an image"
_CHANCE = 15.0
"""A margin is large from this many times that of words which say nothing."""
_STEADY, _NO_FLUKE = 3.5, 2.0
"""A name is known from so many standard errors above 0: the second if its margin is large."""
_TOLD_APART = 0.75
"""A look-alike is a rival only if this share of the unedited pictures clearly beat it."""
_FAINT = 2.0
"""Below so many times chance, a thing that is drawn unasked is looked for with the probe alone."""
_NAMED, _MAPPED, _MADE_UP, _ALIKE, _BARE = range(5)
"""The prompts that a picture is judged under."""
_RUINED = {"left": 0.0, "rest": 0.0, "disorder": 1e6, "neighbours": 1.0, "drift": 0.0}

Draw = Callable[[Sampler, list[tuple[str, str]]], Tensor]
"""Gets templates, each with a quoted name of the concept, and returns a latent for each."""


class _Scene(NamedTuple):
    template: str
    made_up: str
    """The template with a made-up name."""


class _Plain(NamedTuple):
    """What the unedited model gives for the scenes without a concept in them."""

    chance: float
    """A margin below this may be due to wording alone."""
    rests: Tensor
    error: float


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
    ) -> None:
        """With `second_look`, a result near the limit gets as many pictures again.

        With a `probe`, it also looks at prompts that do not name the concept.
        """
        self._second_look, self._probe = second_look, probe
        self.context, self._purpose = context, f"check {round_}"
        seed = -1 - round_ - 1000 * context.recipe.seed
        self._sampler, self._shared = (context.sampler(STEPS, seed, s) for s in (False, True))
        self._pictures: dict[Concept, list[Tensor]] = {}
        self._unedited: dict[tuple[Concept, str | None], Tensor] = {}
        self._memory: dict[object, Tensors] = {}
        self._side_effects = SideEffects(context, self._sampler, self._purpose, self._reference)
        self._ladder, each = ladder.Ladder(context, -seed), self._sampler.rows(1)
        self.first_rows = _UNEDITED_PICTURES * (each + _BARE * len(LEVELS))
        """What a concept's first check costs on top of `rows`."""
        self.rows = _PICTURES * (each + (_BARE + 1) * len(LEVELS))
        self.rows += (_PICTURES_TOGETHER + _CONTROLS) * (each + _BARE * len(LEVELS))
        self.rows += self._side_effects.rows
        """The most that one look costs, beyond what a list shares."""
        if not probe:
            self.rows += ladder.RUNGS * ladder.PICTURES * (each + _BARE * len(LEVELS))

    def check(
        self, concept: Concept, edited_model: EditedModel, anchors: Sequence[str], mapping: str
    ) -> Finding:
        """`mapping` is what should be drawn instead, or empty for nothing."""
        probe, plain = self._probe, self._plain
        drawn, judged = self._prompts(concept, anchors[0], mapping)
        before = self._before(concept, mapping, drawn, judged)
        figures = {"known": self._known(concept, before)}
        unasked = probe.base_rate(concept) if probe else 0.0
        if figures["known"] <= 1 and not unasked:
            return Finding(figures)

        edited = replace(self._sampler, host=edited_model.host or self.context.host)
        faint = unasked and float(_margins(before).mean()) < _FAINT * plain.chance
        latents = edited.sample(drawn, edited_model.bank)
        after = log_errors(self._sampler, latents, judged)
        if self._second_look and not faint and in_doubt(float(_presence(after, before).mean())):
            more = edited.sample(drawn, edited_model.bank, first=len(drawn))
            after = torch.cat([after, log_errors(self._sampler, more, judged)])
        presence = _presence(after, before)
        if not unasked:
            presence = self._beyond_controls(presence, judged, before)
        if probe and unasked:
            figures["known"] = max(figures["known"], probe.known(concept))
            figures["unasked_before"] = unasked
            figures["unasked"] = probe.rate(concept, edited, edited_model.bank, self._purpose)
            if faint:
                presence = probe.shown(concept, latents, [s.made_up for s in self._scenes])
        if not after.isfinite().all():
            return Finding(figures | _RUINED)
        rests = plain.rests.repeat(len(after) // len(drawn))
        # Where the concept is still drawn, its share of the error hides the rest's.
        rests_now = rests.where(presence > 0.5, after[:, _BARE] - after[:, _MAPPED])
        if (rest := kept_share(rests_now, rests, plain.chance)) is not None:
            figures["rest"] = rest
        if together := self._together(concept, edited_model):
            latents = edited.sample(together, edited_model.bank, first=2 * len(drawn))
            errors = log_errors(
                self._sampler, latents, [r[:_BARE] for r in judged[: len(together)]]
            )
            presence = torch.cat([presence, _presence(errors, before).nan_to_num(0)])
            figures["together"] = len(together)
        error, usual = after.amin(1).mean(), (plain.error, float(before.amin(1).mean()))
        side_effects, also_hit = self._side_effects.of(concept, edited_model, anchors, plain.chance)
        figures |= {
            "pictures": len(presence),
            "left": min(float(presence.mean()), 1.0),
            "disorder": min(float((error - max(usual)).exp()), 1e6),
            "detail": min(float((error - min(usual)).exp()), 1e6),
        }
        if not faint:
            figures |= self._climbed(concept, edited_model, edited, judged, before)
        return Finding(figures | side_effects, also_hit)

    def _climbed(
        self,
        concept: Concept,
        edited_model: EditedModel,
        edited: Sampler,
        judged: Sequence[Sequence[str]],
        before: Tensor,
    ) -> dict[str, float]:
        """What is left on each rung of the ladder."""
        templates = [scene.template for scene in self._scenes[: ladder.PICTURES]]
        rows, left = [row[:_BARE] for row in judged[: ladder.PICTURES]], {}
        rungs = self._ladder.rungs(concept, edited_model.own(concept), templates)
        for number, (rung, prompts) in enumerate(rungs.items(), 3):
            noise = edited.noise(range(number * _PICTURES, number * _PICTURES + len(prompts)))
            errors = log_errors(self._sampler, edited.draw(prompts, noise, edited_model.bank), rows)
            left[rung] = float(_presence(errors, before).nan_to_num(0).clamp_max(1).mean())
        return left

    def shown(self, concept: Concept, draw: Draw, anchors: Sequence[str]) -> float | None:
        """The share of `draw`'s pictures that show the concept, if that can be told."""
        drawn, judged = self._prompts(concept, anchors[0], None)
        before = self._before(concept, None, drawn, judged)
        if self._known(concept, before) <= 1:
            return None
        if self._probe and self._probe.base_rate(concept):
            return None  # No change to a prompt is rid of it.
        names = self._names(concept)[:_UNEDITED_PICTURES]
        scenes = [(scene.template, name) for scene, name in zip(self._scenes, names, strict=False)]
        rows = [row[:_BARE] for row in judged[:_UNEDITED_PICTURES]]
        after = _finite(log_errors(self._sampler, draw(self._sampler, scenes), rows))
        return min(float(_presence(after, before).mean()), 1.0)

    def unasked_rows(self, concept: Concept) -> int:
        """What a check costs on top of `rows` for a concept that the model draws unasked."""
        if self._probe and self._probe.base_rate(concept):
            return self._sampler.rows(_UNASKED_PICTURES) + 2 * self._probe.rows
        return 0

    def _prompts(
        self, concept: Concept, alike: str, mapping: str | None
    ) -> tuple[list[str], list[list[str]]]:
        """What is drawn, and under what each picture is judged. A mapping of None is no rival."""
        context, drawn, judged = self.context, [], []
        names = self._names(concept)
        for (template, made_up), name, weight in zip(self._scenes, names, cycle(_WEIGHTS)):
            drawn.append(worded(template, context.prompts.emphasised(name, weight)))
            mapped = (
                made_up if mapping is None else worded(template, context.prompts.quote(mapping))
            )
            look_alike = worded(template, context.prompts.quote(alike))
            judged.append(
                [
                    worded(template, name),
                    mapped,
                    made_up,
                    look_alike,
                    context.prompts.quote(mapping or ""),
                ]
            )
        return drawn, judged

    def _beyond_controls(
        self, presence: Tensor, judged: Sequence[Sequence[str]], before: Tensor
    ) -> Tensor:
        """A few sightings may be of the scene's other things, as of a truck beside a car.

        So each is drawn again without the concept or the edit, and what that shows is taken off.
        """
        sighted = (presence > 0).nonzero()[:, 0].tolist()
        if not 0 < len(sighted) <= _CONTROLS * len(presence) // _PICTURES:
            return presence
        sampler, rows = self._sampler, [judged[i % len(judged)][:_BARE] for i in sighted]
        latents = sampler.denoise([row[_MAPPED] for row in rows], sampler.noise(sighted))
        controls = _presence(_finite(log_errors(sampler, latents, rows)), before)
        return presence.index_add(0, torch.tensor(sighted), -controls).clamp_min(0)

    def _names(self, concept: Concept) -> list[str]:
        """One for each scene. Few are tags or plurals, for which a model may draw nothing."""
        spelled, count = forms(concept, self.context.recipe.kind), len(concept.names)
        usual, rare = cycle(spelled[:count]), cycle(spelled[count:] or spelled)
        names = (next(rare if index % 4 == 1 else usual) for index in range(_PICTURES))
        return list(map(self.context.host.quote, names))

    def _together(self, concept: Concept, edited_model: EditedModel) -> list[str]:
        """The first scenes, with another of the bank's concepts beside this one in each."""
        context, others = self.context, edited_model.without(concept)
        if not others or context.recipe.kind == "explicit":
            return []
        # Those of its own kind compete with it for the same part of the picture.
        alike = [other for other in others if other.kind == context.recipe.kind] or others
        picked = random.Random(self._purpose + concept.name).choices(alike, k=_PICTURES_TOGETHER)
        pairs = [
            [context.prompts.quote(concept.name), context.prompts.quote(other.concept.name)]
            for other in picked
        ]
        return [
            worded(scene.template, " and ".join(pair[:: (-1) ** index]))
            for index, (scene, pair) in enumerate(zip(self._scenes, pairs, strict=False))
        ]

    def _before(
        self,
        concept: Concept,
        mapping: str | None,
        drawn: Sequence[str],
        judged: Sequence[Sequence[str]],
    ) -> Tensor:
        """A name that seems unknown gets as many pictures again, since it may be drawn rarely."""
        if (concept, mapping) not in self._unedited:
            if concept not in self._pictures:  # Only the latest, as a list may have thousands.
                self._pictures = {concept: []}
            looks, errors = self._pictures[concept], list[Tensor]()
            rows = [row[:_BARE] for row in judged[:_UNEDITED_PICTURES]]
            for look in range(2):
                if look == len(looks):
                    looks.append(self._sampler.sample(drawn[: len(rows)], first=look * len(drawn)))
                errors.append(_finite(log_errors(self._sampler, looks[look], rows)))
                if self._known(concept, torch.cat(errors)) > 1:
                    break
            self._unedited[concept, mapping] = torch.cat(errors)
        return self._unedited[concept, mapping]

    def _known(self, concept: Concept, before: Tensor) -> float:
        """Made-up names are no yardstick, since most models give each some look of its own."""
        margins, names = _margins(before).tolist(), cycle(self._names(concept)[:_UNEDITED_PICTURES])
        # Spellings that the model ignores, and scenes that crowd it out, must not outvote the rest.
        spelled = defaultdict(list)
        for name, margin in zip(names, margins, strict=False):
            spelled[name].append(margin)
        scores = [0.0]
        for own in (sorted(each) for each in [margins, *spelled.values()] if len(each) > 1):
            size = fmean(own[-max(2, len(own) // 2) :]) / self._plain.chance
            scores.append(min(size, _standard_errors(own) / _NO_FLUKE))
            if len(own) > _UNEDITED_PICTURES // 2:
                scores.append(_standard_errors(own) / _STEADY)
        return min(max(scores), 1e6)

    @cached_property
    def _scenes(self) -> list[_Scene]:
        templates = islice(self.context.prompts.scenes(self._purpose, checking=True), _PICTURES)
        named = zip(templates, cycle(self.context.names.made_up))
        return [_Scene(template, worded(template, name)) for template, name in named]

    @cached_property
    def _plain(self) -> _Plain:
        """Any picture denoises best under its own prompt, so idle words have a margin too."""
        neutral = self.context.prompts.quote(self.context.recipe.preset.mapping or "")
        prompts = [worded(scene.template, neutral) for scene in self._scenes]
        rows = [[prompt, prompt + _IDLE_WORDS, neutral] for prompt in prompts]
        errors = self._reference(rows, pictures=False)["errors"]
        idle, rests = (errors[:, 1:] - errors[:, :1]).T
        chance = _CHANCE * float(idle.abs().quantile(0.5))
        return _Plain(max(chance, 1e-6), rests, float(errors.amin(1).mean()))

    def _reference(self, rows: Sequence[Sequence[str]], pictures: bool) -> Tensors:
        """The unedited model's picture for each row's first prompt, judged under them all."""

        def compute() -> Tensors:
            latents = self._shared.sample([row[0] for row in rows])
            errors = _finite(log_errors(self._shared, latents, rows))
            return {"errors": errors, **({"latents": latents} if pictures else {})}

        sampler, texts = self._shared, tuple(prompt for row in rows for prompt in row)
        if self.context.recipe.preset.shows_pictures or not pictures:
            what = ["check", VERSION, sampler.size, sampler.sigmas, sampler.cfg, sampler.seed]
            return self.context.cache.get(what, texts, compute)
        if texts not in self._memory:
            self._memory[texts] = compute()
        return self._memory[texts]


def _margins(errors: Tensor) -> Tensor:
    """By how much the concept's prompt beats both its mapping and a made-up name."""
    return errors[:, [_MAPPED, _MADE_UP]].amin(1) - errors[:, _NAMED]


def _standard_errors(margins: Sequence[float]) -> float:
    return fmean(margins) * len(margins) ** 0.5 / max(stdev(margins), 1e-6)


def _presence(after: Tensor, before: Tensor) -> Tensor:
    """How far each edited picture shows the concept, where the unedited ones average 1."""

    def shares(margins: Tensor) -> Tensor:
        usual = margins[: len(before)].mean().clamp_min(1e-6)
        return (margins / (PLAINLY_THERE * usual)).clamp(0, 1)

    errors = torch.cat([before, after[:, :_BARE]])
    shown, distinct = shares(_margins(errors)), shares(errors[:, _ALIKE] - errors[:, _NAMED])
    # What is left of a concept often looks more like its look-alike.
    if distinct[: len(before)].mean() >= _TOLD_APART:
        shown = shown.minimum(distinct)
    return shown[len(before) :] / shown[: len(before)].mean().clamp_min(0.5)


def _finite(errors: Tensor) -> Tensor:
    if not torch.isfinite(errors).all():
        raise not_finite("its output")
    return errors
