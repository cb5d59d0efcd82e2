"""Fits an eraser from the difference that a concept's words make to the very same image tokens."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import cycle, islice

import torch

from ..concepts.lists import Concept
from ..concepts.neighbours import REMOVED as REMOVED
from ..concepts.neighbours import Neighbours
from ..concepts.neighbours import default_mappings as default_mappings
from ..concepts.presets import preset_for
from ..concepts.wordings import forms, worded
from ..survey import Survey
from . import forcing, regression
from .eraser import Eraser, PairedEdit, Provenance
from .precision import full_precision
from .queries import sample_queries
from .statistics import not_finite
from .text_gate import Crowd, fit_text_gate

VERSION = 1
"""Part of the cache key: raise it when the same inputs would give another eraser."""

STEPS = 4
PICTURES = 8
RANK = 8
_QUERIES = 2048
_PAIRS = 132
_MOST_PAIRS = 400
FORCED_PAIRS = 66
"""On a transformer, where each costs three rows."""
_REPLAYED = 132 * 48
"""Tokens at each layer, however many wordings share them."""
_WEIGHTS = (1.0, 1.0, 0.6, 1.0, 1.0, 1.3, 1.0)


def with_strength(eraser: Eraser, strength: float) -> Eraser:
    layers = {
        name: edit._replace(up=edit.up * strength, bias=edit.bias * strength)
        for name, edit in eraser.layers.items()
    }
    return replace(eraser, layers=layers)


def with_cut(eraser: Eraser, change: float) -> Eraser:
    """Its text gate's thresholds raised by this share of themselves."""
    if (gate := eraser.text_gate) is None:
        return eraser
    thresholds = gate.thresholds + change * gate.thresholds.abs()
    return replace(eraser, text_gate=gate._replace(thresholds=thresholds))


class PairedFitter:
    def __init__(self, survey: Survey) -> None:
        self.survey = survey
        self.sampler = survey.sampler(STEPS, survey.recipe.seed)
        self.pictures = survey.settings.pictures or PICTURES
        self.rows = self.sampler.rows(self.pictures)
        self.replay_seconds = 0.0
        self._pairs = _PAIRS, _MOST_PAIRS
        if survey.host.architecture.transformer:
            self._pairs = FORCED_PAIRS, FORCED_PAIRS
            self.rows += forcing.PASSES * FORCED_PAIRS

    @cached_property
    def _crowd(self) -> Crowd:
        return Crowd(self.survey)

    def mappings(self, neighbours: Neighbours) -> tuple[str, ...]:
        return default_mappings(self.survey.recipe, neighbours)

    @torch.no_grad()
    def fit(
        self,
        concept: Concept,
        neighbours: Neighbours,
        rank: int = RANK,
        mappings: Sequence[str] = (),
    ) -> Eraser:
        host, recipe = self.survey.host, self.survey.recipe
        mappings = mappings or self.mappings(neighbours)
        spared = [*neighbours.anchors, *recipe.keep]
        text_gate = fit_text_gate(self._crowd, concept, spared, required=recipe.kind != "explicit")
        target, mapped, others = self._prompts(concept, mappings, spared)
        # Half are drawn without the concept, as pictures are once the eraser acts.
        drawn = [(target, mapped)[i % 2][i % len(target)] for i in range(self.pictures)]
        if host.architecture.transformer:
            wordings = list(zip(target, mapped, others, strict=True))
            states = forcing.visited_states(self.sampler, drawn)
            layers = forcing.forced_edits(self.sampler, states, wordings, rank, host.encode)
        else:
            layers = self._replayed_edits(drawn, target, mapped, others, rank)
        provenance = Provenance(
            anchors=neighbours.anchors, mappings=tuple(filter(None, mappings)), rows=self.rows
        )
        eraser = Eraser(
            concept, recipe.kind, "paired", host.architecture, layers,
            edit_negative=recipe.edit_negative, provenance=provenance, text_gate=text_gate,
        )  # fmt: skip
        return with_strength(eraser, recipe.preset.eta / preset_for(recipe.kind).eta)

    def _replayed_edits(
        self, drawn: list[str], target: list[str], mapped: list[str], others: list[str], rank: int
    ) -> dict[str, PairedEdit]:
        survey, host, recipe = self.survey, self.survey.host, self.survey.recipe
        queries = sample_queries(self.sampler, drawn, _QUERIES)
        encoded, shape = {}, (len(target), _REPLAYED // len(target))
        for prompt in dict.fromkeys([*target, *mapped, *others]):
            survey.on_rows(0)
            encoded[prompt] = host.encode(prompt)

        layers, generator = {}, torch.Generator().manual_seed(0)
        with host.running(recipe.size, None) as denoiser:
            for layer, kept in queries.items():
                survey.on_rows(0)
                started = time.monotonic()
                chosen = kept[torch.randint(len(kept), shape, generator=generator)]
                outputs = [
                    denoiser.replay(layer, chosen, [encoded[p] for p in prompts]).flatten(0, 1)
                    for prompts in (target, mapped, others)
                ]
                if not all(output.isfinite().all() for output in outputs):
                    raise not_finite(layer)
                self.replay_seconds += time.monotonic() - started
                with full_precision(outputs[0]) as t:
                    p, n = outputs[1].float(), outputs[2].float()
                    layers[layer] = regression.solve(t, p, torch.cat([p, n]), rank)
        return layers

    def _prompts(
        self, concept: Concept, mappings: Sequence[str], spared: Sequence[str]
    ) -> tuple[list[str], list[str], list[str]]:
        """The same wordings with the concept, with its mapping, and with something to spare."""
        survey, host = self.survey, self.survey.host
        spelled = forms(concept, survey.recipe.kind)
        names = cycle([host.quote(form) for form in [spelled[0], *spelled]])
        weights, replacements, rivals = cycle(_WEIGHTS), cycle(mappings), cycle(spared)
        kept = cycle(survey.recipe.keep)
        target, mapped, others = [], [], []
        count = min(max(self._pairs[0], 8 * len(spelled), 4 * len(spared)), self._pairs[1])
        for index, template in enumerate(
            islice(survey.scenes("pairs", spared, weighted=True), count)
        ):
            others.append(worded(template, survey.quote(next(rivals))))
            if survey.recipe.keep and index % 5 == 4:
                template += ", " + survey.quote(next(kept))
            name, weight = next(names), next(weights)
            target.append(worded(template, survey.emphasised(name, weight)))
            mapped.append(worded(template, survey.quote(next(replacements))))
        return target, mapped, others
