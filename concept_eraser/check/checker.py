"""Samples new pictures with and without an eraser, and measures what it took and what it left."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import cycle, filterfalse, islice
from typing import NamedTuple

import torch
from torch import Tensor

from ..concepts.lists import Concept
from ..concepts.neighbours import akin_to
from ..concepts.wordings import forms, worded
from ..files.shared import Tensors
from ..gated.bank import Bank
from ..gated.statistics import not_finite
from ..hosts.protocol import Host
from ..sampling import Sampler
from ..survey import Survey
from .scoring import LEVELS, log_errors
from .unasked import PICTURES as _UNASKED_PICTURES
from .unasked import Probe
from .verdict import Finding, in_doubt

VERSION = 1
"""Part of the cache key: raise it when the same eraser could get another verdict."""

STEPS = 6
_PICTURES = 12
_UNEDITED_PICTURES = 8
_NEIGHBOUR_PICTURES = 6
_UNRELATED = 12
_WEIGHTS = (1.0, 1.0, 1.3, 1.0, 0.8, 1.0, 1.0)
_CHANCE = 3.0
"""A name is known if its margin is this many standard deviations above made-up names'."""
_PLAINLY_THERE = 0.5
"""A picture counts in full from this share of the unedited margin."""
_TOLD_APART = 0.75
"""A look-alike is a rival only if this share of the unedited pictures clearly beat it."""
_FAINT = 2.0
"""Below this `known`, a thing that is drawn unasked is looked for with the probe alone."""
_NAMED, _MAPPED, _STRANGER, _ALIKE, _BARE = range(5)
"""The prompts that a picture is judged under."""
_RUINED = {"left": 0.0, "rest": 0.0, "disorder": 1e6, "neighbours": 1.0, "drift": 0.0}

Draw = Callable[[Sampler, list[tuple[str, str]]], Tensor]
"""Gets templates, each with a quoted name of the concept, and returns a latent for each."""


@dataclass(frozen=True)
class Subject:
    """What is checked: a bank of erasers, a model with other weights, or both."""

    bank: Bank | None = None
    host: Host | None = None


class _Scene(NamedTuple):
    template: str
    bare: str
    """A prompt like it, in which every other name is made up too."""
    stranger: str
    """The template with a made-up name."""


class _Chance(NamedTuple):
    """What the unedited model gives for the scenes with made-up names."""

    margin: float
    rests: Tensor
    error: float


class Checker:
    """One set of prompts and seeds. Another `round_` has others, and no fit uses any of them."""

    def __init__(
        self, survey: Survey, round_: int = 0, second_look: bool = False, probe: Probe | None = None
    ) -> None:
        """With `second_look`, a result near the limit gets as many pictures again.

        With a `probe`, it also looks at prompts that do not name the concept.
        """
        self._second_look, self._probe = second_look, probe
        self.survey, self._purpose = survey, f"check {round_}"
        seed = -1 - round_ - 1000 * survey.recipe.seed
        self._sampler, self._shared = (survey.sampler(STEPS, seed, s) for s in (False, True))
        self._pictures: dict[Concept, Tensor] = {}
        self._unedited: dict[tuple[Concept, str | None], Tensor] = {}
        self._memory: dict[object, Tensors] = {}
        host = survey.host
        self._text = lru_cache(4 * _UNRELATED)(lambda prompt: host.text_tokens(host.encode(prompt)))
        each = self._sampler.rows(1)
        self.first_rows = _UNEDITED_PICTURES * (each + _BARE * len(LEVELS))
        """What a concept's first check costs on top of `rows`."""
        self.rows = _PICTURES * (each + (_BARE + 1) * len(LEVELS))
        self.rows += _NEIGHBOUR_PICTURES * (each + 2 * len(LEVELS))
        """The most that one look costs, beyond what a list shares."""

    def check(
        self, concept: Concept, subject: Subject, anchors: Sequence[str], mapping: str
    ) -> Finding:
        """`mapping` is what should be drawn instead, or empty for nothing."""
        survey, probe, chance = self.survey, self._probe, self._chance(self._scenes)
        drawn, judged = self._prompts(concept, anchors[0], mapping)
        before = self._before(concept, mapping, drawn, judged)
        figures = {"known": self._known(concept, before, chance)}
        unasked = probe.base_rate(concept) if probe else 0.0
        if figures["known"] <= 1 and not unasked:
            return Finding(figures)

        edited, faint = self._edited(subject), unasked and figures["known"] < _FAINT
        latents = edited.sample(drawn, subject.bank)
        after = log_errors(self._sampler, latents, judged)
        if self._second_look and not faint and in_doubt(float(_presence(after, before).mean())):
            more = edited.sample(drawn, subject.bank, first=len(drawn))
            after = torch.cat([after, log_errors(self._sampler, more, judged)])
        presence = _presence(after, before)
        if probe and unasked:
            figures["known"] = max(figures["known"], probe.known(concept))
            figures["unasked_before"] = unasked
            figures["unasked"] = probe.rate(concept, edited, subject.bank, self._purpose)
            if faint:
                presence = probe.shown(concept, latents, [s.stranger for s in self._scenes])
        if not after.isfinite().all():
            return Finding(figures | _RUINED)
        rests = chance.rests.repeat(len(after) // len(drawn))
        # Where the concept is still drawn, its share of the error hides the rest's.
        rests_now = rests.where(presence > 0.5, after[:, _BARE] - after[:, _STRANGER])
        error, usual = after.amin(1).mean(), (chance.error, float(before.amin(1).mean()))
        unrelated = filterfalse(akin_to(concept), survey.company(_UNRELATED))
        spared = [*survey.recipe.keep, *anchors[:2], *unrelated, *anchors[2:]]
        figures |= {
            "pictures": len(after),
            "left": min(float(presence.mean()), 1.0),
            "disorder": min(float((error - max(usual)).exp()), 1e6),
            "detail": min(float((error - min(usual)).exp()), 1e6),
            **self._side_effects(subject, spared, chance),
        }
        if (rest := _kept(rests_now, rests, chance.margin)) is not None:
            figures["rest"] = rest
        return Finding(figures)

    def shown(self, concept: Concept, draw: Draw, anchors: Sequence[str]) -> float | None:
        """The share of `draw`'s pictures that show the concept, if that can be told."""
        drawn, judged = self._prompts(concept, anchors[0], None)
        before = self._before(concept, None, drawn, judged)
        if self._known(concept, before, self._chance(self._scenes)) <= 1:
            return None
        if self._probe and self._probe.base_rate(concept):
            return None  # No change to a prompt is rid of it.
        names = cycle(map(self.survey.host.quote, forms(concept, self.survey.recipe.kind)))
        scenes = [(scene.template, next(names)) for scene in self._scenes[: len(before)]]
        rows = [row[:_BARE] for row in judged[: len(before)]]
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
        survey, drawn, judged = self.survey, [], []
        names = map(survey.host.quote, cycle(forms(concept, survey.recipe.kind)))
        for (template, bare, stranger), name, weight in zip(self._scenes, names, cycle(_WEIGHTS)):
            drawn.append(worded(template, survey.emphasised(name, weight)))
            mapped = stranger if mapping is None else worded(template, survey.quote(mapping))
            twin = worded(template, survey.quote(alike))
            judged.append([worded(template, name), mapped, stranger, twin, bare])
        return drawn, judged

    def _before(
        self,
        concept: Concept,
        mapping: str | None,
        drawn: Sequence[str],
        judged: Sequence[Sequence[str]],
    ) -> Tensor:
        if (concept, mapping) not in self._unedited:
            if concept not in self._pictures:  # Only the latest, as a list may have thousands.
                self._pictures = {concept: self._sampler.sample(drawn[:_UNEDITED_PICTURES])}
            rows = [row[:_BARE] for row in judged[:_UNEDITED_PICTURES]]
            errors = log_errors(self._sampler, self._pictures[concept], rows)
            self._unedited[concept, mapping] = _finite(errors)
        return self._unedited[concept, mapping]

    def _known(self, concept: Concept, before: Tensor, chance: _Chance) -> float:
        margins, count = _margins(before), len(forms(concept, self.survey.recipe.kind))
        # Other names that the model doesn't know must not outvote the first.
        first_name = margins[::count] if len(concept.names) > 1 else margins
        margin = float(margins.mean().maximum(first_name.mean()))
        return min(max(0.0, margin) / chance.margin, 1e6)

    @cached_property
    def _scenes(self) -> list[_Scene]:
        templates = self.survey.scenes(self._purpose, checking=True)
        emptied = self.survey.scenes(
            self._purpose, checking=True, strangers=self.survey.strangers[::-1]
        )
        return [
            _Scene(template, "" if bare == template else worded(bare, name), worded(template, name))
            for template, bare, name in islice(
                zip(templates, emptied, cycle(self.survey.strangers)), _PICTURES
            )
        ]

    def _chance(self, scenes: Sequence[_Scene]) -> _Chance:
        """Any picture denoises best under its own prompt, so a made-up name has a margin too."""
        others = islice(cycle(self.survey.strangers), 2, None)
        rows = [[s.stranger, worded(s.template, name), s.bare] for s, name in zip(scenes, others)]  # noqa: B905
        errors = self._reference(rows, pictures=False)["errors"]
        margins, rests = (errors[:, 1:] - errors[:, :1]).T
        most = max(float(margins.mean()), 0.0) + _CHANCE * float(margins.std())
        return _Chance(max(most, 1e-6), rests, float(errors.amin(1).mean()))

    def _side_effects(
        self, subject: Subject, names: Sequence[str], chance: _Chance
    ) -> dict[str, float]:
        kept, drift, budget = 1.0, 0.0, _NEIGHBOUR_PICTURES
        for name in dict.fromkeys(names):
            templates = islice(self.survey.scenes(f"{self._purpose}/{name}", checking=True), 2)
            rows = [
                [worded(t, self.survey.quote(name)), worded(t, self.survey.strangers[0])]
                for t in templates
            ]
            prompts = [row[0] for row in rows]
            if budget < len(rows) or not any(self._may_edit(subject, p) for p in prompts):
                continue
            budget -= len(rows)
            before = self._reference(rows, pictures=True)
            latents = self._edited(subject).sample(prompts, subject.bank)
            after = log_errors(self._sampler, latents, rows)
            was, now = (errors[:, 1] - errors[:, 0] for errors in (before["errors"], after))
            if (share := _kept(now, was, chance.margin)) is not None:
                kept = min(kept, share)
            change = (latents - before["latents"]).flatten(1).square().mean(1).sqrt()
            spread = before["latents"].flatten(1).std(1).clamp_min(1e-6)
            drift = max(drift, float((change / spread).nan_to_num(1e6, 1e6).max()))
        return {"neighbours": kept, "drift": drift}

    def _reference(self, rows: Sequence[Sequence[str]], pictures: bool) -> Tensors:
        """The unedited model's picture for each row's first prompt, judged under them all."""

        def compute() -> Tensors:
            latents = self._shared.sample([row[0] for row in rows])
            errors = _finite(log_errors(self._shared, latents, rows))
            return {"errors": errors, **({"latents": latents} if pictures else {})}

        sampler, texts = self._shared, tuple(prompt for row in rows for prompt in row)
        if self.survey.recipe.preset.shows_pictures or not pictures:
            what = ["check", VERSION, sampler.size, sampler.sigmas, sampler.cfg, sampler.seed]
            return self.survey.shared(what, texts, compute)
        if texts not in self._memory:
            self._memory[texts] = compute()
        return self._memory[texts]

    def _edited(self, subject: Subject) -> Sampler:
        return replace(self._sampler, host=subject.host or self.survey.host)

    def _may_edit(self, subject: Subject, prompt: str) -> bool:
        if subject.host or not subject.bank:
            return True
        return subject.bank.may_edit(self._text(prompt))


def _margins(errors: Tensor) -> Tensor:
    """By how much the concept's prompt beats both its mapping and a made-up name."""
    return errors[:, [_MAPPED, _STRANGER]].amin(1) - errors[:, _NAMED]


def _presence(after: Tensor, before: Tensor) -> Tensor:
    """How far each edited picture shows the concept, where the unedited ones average 1."""

    def shares(margins: Tensor) -> Tensor:
        usual = margins[: len(before)].mean().clamp_min(1e-6)
        return (margins / (_PLAINLY_THERE * usual)).clamp(0, 1)

    errors = torch.cat([before, after[:, :_BARE]])
    shown, distinct = shares(_margins(errors)), shares(errors[:, _ALIKE] - errors[:, _NAMED])
    # What is left of a concept often looks more like its look-alike.
    if distinct[: len(before)].mean() >= _TOLD_APART:
        shown = shown.minimum(distinct)
    return shown[len(before) :] / shown[: len(before)].mean().clamp_min(0.5)


def _kept(now: Tensor, was: Tensor, chance: float) -> float | None:
    """The share of the pictures that still show what their unedited twins did, if those did."""
    if not (was > chance).any():  # Margins too faint for one picture may be clear in their mean.
        now, was, chance = now.mean()[None], was.mean()[None], chance / len(was) ** 0.5
    shares = (now / (_PLAINLY_THERE * was)).nan_to_num(0).clamp(0, 1)[was > chance]
    return float(shares.mean()) if len(shares) else None


def _finite(errors: Tensor) -> Tensor:
    if not torch.isfinite(errors).all():
        raise not_finite("its output")
    return errors
