"""Fits an eraser from the difference that a concept's words make to the very same image tokens."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import cycle
from typing import Any

import torch
from torch import Tensor

from ...concepts import settings
from ...concepts.lists import Concept
from ...concepts.neighbours import Neighbours
from ...concepts.presets import preset_for
from ...concepts.variants import variants
from ...concepts.wordings import worded
from ...edits.gated.eraser import Eraser
from ...edits.gated.meaning.gate import MeaningGate
from ...edits.gated.name.gate import NameGate
from ...edits.gated.paired import PairedEdit
from ...edits.gated.precision import full_precision
from ...edits.provenance import Provenance
from ...models.batches import random_token, with_tokens
from ...models.protocol import POOLED, Conditioning, Host
from ..background import BackgroundTokens
from ..context import FitContext
from ..faults import not_finite
from ..fitter import Fitter
from ..keys import beyond_recipe
from ..meaning.fitter import MeaningFitter
from ..queries import sample_queries
from . import forcing, regression, strength
from .name_fit import fit_name_gate

VERSION = 3
"""Part of the cache key: raise it when the same inputs would give another eraser."""

STEPS = 4
PICTURES = 8
RANK = 8
_QUERIES = 2048
_PAIRS = 84
_MOST_PAIRS = 400
FORCED_PAIRS = 66
"""On a transformer, where each costs three rows."""
_REPLAYED = 132 * 48
"""Tokens at each layer, however many wordings share them."""
_BALANCES = {
    # An object fills few tokens, and the usual ridge would shrink away its plural's edit.
    "object": regression.Balance(ridge=0.02),
    # A faint trace of a style, as from half of a name in a long prompt, grows into all of it.
    "style": regression.Balance(missed=0.001, sparing=0.5),
}
_RANDOM_TOKENS, _RANDOM_ON_T5 = 12, 3
_EACH_EMBEDDING = 3
"""Further pairs, with one that the search found."""
_REWORDED = (1, 8, 10)
"""Of every twelve pairs, these have another wording in the name's place, if there are so many."""
_WEIGHTS = (1.0, 1.0, 0.6, 1.0, 1.0, 1.3, 1.0)


def with_strength(eraser: Eraser, factor: float) -> Eraser:
    layers = {
        name: edit._replace(up=edit.up * factor, bias=edit.bias * factor)
        for name, edit in eraser.layers.items()
    }
    return replace(eraser, layers=layers)


def with_cut(eraser: Eraser, change: float) -> Eraser:
    """Its text gate's thresholds raised by this share of themselves."""

    def raised(gate: Any) -> Any:
        if isinstance(gate, MeaningGate):
            probes: dict[str, Any] = {kind: raised(probe) for kind, probe in gate.probes.items()}
            return gate._replace(name=raised(gate.name), **probes)
        cuts = {n: getattr(gate, n) for n in gate._fields if n.endswith(("thresholds", "cut"))}
        return gate._replace(**{name: cut + change * cut.abs() for name, cut in cuts.items()})

    return replace(eraser, text_gate=raised(eraser.text_gate))


class PairedFitter(Fitter):
    """Fits a text gate, and at each layer an edit from the concept's tokens to its mapping's."""

    def __init__(self, context: FitContext) -> None:
        super().__init__(context)
        self._meaning = MeaningFitter(context)
        self.sampler = context.sampler(STEPS, context.recipe.seed)
        self.pictures = context.settings.pictures or PICTURES
        self.rows = self.sampler.rows(self.pictures)
        self._pairs = _PAIRS, _MOST_PAIRS
        if context.host.architecture.transformer:
            self._pairs = FORCED_PAIRS, FORCED_PAIRS
            self.rows += forcing.PASSES * FORCED_PAIRS + strength.ROWS

    def identity(self) -> list[object]:
        return [1, VERSION, *beyond_recipe(self.context), self.context.settings.reach]

    @cached_property
    def _background(self) -> BackgroundTokens:
        return BackgroundTokens(self.context)

    @torch.no_grad()
    def gate(self, concept: Concept, anchors: Sequence[str] = ()) -> NameGate:
        return fit_name_gate(self._background, concept, anchors)

    @torch.no_grad()
    def fit(
        self,
        concept: Concept,
        neighbours: Neighbours,
        rank: int = RANK,
        mappings: Sequence[str] = (),
        earlier: Eraser | None = None,
    ) -> Eraser:
        """An `earlier` fit of the concept lends its gate, and what its search found."""
        host, recipe, start = self.context.host, self.context.recipe, self.context.rows.own
        mappings = mappings or self.context.names.mappings(neighbours)
        spared = [*neighbours.anchors, *recipe.keep]
        by_name = self.context.settings.reach == settings.NAME
        embeddings = torch.empty(0) if by_name else self._meaning.embeddings(concept)
        if earlier:
            text_gate, leaks = earlier.text_gate, earlier.provenance.leaks
        else:
            name = self.gate(concept, neighbours.anchors)
            text_gate, leaks = self._meaning.fit(concept, name, neighbours.anchors, embeddings)
        reworded = [*self.context.descriptions.get(concept, ()), *leaks]
        target, mapped, others = self._prompts(concept, mappings, spared, reworded)
        if host.architecture.transformer:
            layers = self._forced_edits(target, mapped, others, rank)
        else:
            # Half are drawn without the concept, as pictures are once the eraser acts.
            drawn = [(target, mapped)[i % 2][i % len(target)] for i in range(self.pictures)]
            layers = self._replayed_edits(drawn, target, mapped, others, rank, embeddings)
        only_a_name = isinstance(text_gate, MeaningGate) and not text_gate.wordings
        if by_name and only_a_name and POOLED not in layers:
            text_gate = text_gate.name  # Which an earlier format can hold.
        eraser = Eraser(
            concept, recipe.kind, "paired", host.architecture, layers,
            edit_negative=recipe.edit_negative, text_gate=text_gate,
        )  # fmt: skip
        factor = recipe.preset.eta / preset_for(recipe.kind).eta
        if host.architecture.transformer:
            plain = (each[::3][: strength.PROMPTS] for each in (target, mapped))
            factor *= strength.best_strength(self.sampler, eraser, *plain)
        provenance = Provenance(
            anchors=neighbours.anchors, mappings=tuple(filter(None, mappings)), leaks=leaks,
            embeddings=len(embeddings), rows=self.context.rows.own - start,
        )  # fmt: skip
        return replace(with_strength(eraser, factor), provenance=provenance)

    def _forced_edits(
        self, target: list[str], mapped: list[str], others: list[str], rank: int
    ) -> dict[str, PairedEdit]:
        """No picture has the concept: joint attention would take it from there for the text's."""
        host, generator = self.context.host, torch.Generator().manual_seed(0)

        def encode(place: int, prompts: Sequence[str]) -> list[Conditioning]:
            encoded = list(map(host.encode, prompts))
            room = len(host.text_tokens(encoded[0])) - host.end_of(prompts[0]) - _RANDOM_ON_T5
            padded = place % 2 and room > _RANDOM_ON_T5
            return (
                _with_a_random_token(host, encoded, generator, _RANDOM_ON_T5) if padded else encoded
            )

        drawn = [mapped[i % len(mapped)] for i in range(self.pictures)]
        states = forcing.visited_states(self.sampler, drawn)
        wordings = list(zip(target, mapped, others, strict=True))
        balance = forcing.STYLE_BALANCE if self.context.recipe.kind == "style" else forcing.BALANCE
        return forcing.forced_edits(self.sampler, states, wordings, rank, encode, balance)

    def _replayed_edits(
        self,
        drawn: list[str],
        target: list[str],
        mapped: list[str],
        others: list[str],
        rank: int,
        embeddings: Tensor,
    ) -> dict[str, PairedEdit]:
        context, host, recipe = self.context, self.context.host, self.context.recipe
        queries = sample_queries(self.sampler, drawn, _QUERIES)
        encoded = {}
        for prompt in dict.fromkeys([*target, *mapped, *others]):
            context.rows.check_in()
            encoded[prompt] = host.encode(prompt)

        balance = _BALANCES.get(recipe.kind, regression.USUAL)
        layers, generator = {}, torch.Generator().manual_seed(0)
        triples = [[encoded[p] for p in each] for each in zip(target, mapped, others, strict=True)]
        triples[1::2] = [_with_a_random_token(host, each, generator) for each in triples[1::2]]
        for embedding, (_, *rest) in zip(
            [*embeddings] * _EACH_EMBEDDING, triples[::2], strict=False
        ):
            triples.append([with_tokens(rest[0], embedding), *rest])
        shape = len(triples), _REPLAYED // len(triples)
        with host.running(recipe.size, None) as denoiser:
            for layer, kept in queries.items():
                context.rows.check_in()
                started = time.monotonic()
                chosen = kept[torch.randint(len(kept), shape, generator=generator)]
                outputs = [
                    denoiser.replay(layer, chosen, prompts).flatten(0, 1)
                    for prompts in zip(*triples, strict=True)
                ]
                if not all(output.isfinite().all() for output in outputs):
                    raise not_finite(layer)
                self.replay_seconds += time.monotonic() - started
                with full_precision(outputs[0]) as t:
                    p, n = outputs[1].float(), outputs[2].float()
                    layers[layer] = regression.solve(t, p, torch.cat([p, n]), rank, balance)
        return layers

    def _prompts(
        self,
        concept: Concept,
        mappings: Sequence[str],
        spared: Sequence[str],
        reworded: Sequence[str],
    ) -> tuple[list[str], list[str], list[str]]:
        """The same wordings with the concept, with its mapping, and with something to spare."""
        context, host = self.context, self.context.host
        spelled = variants(concept, context.recipe.kind)
        spellings, weights, replacements = cycle(spelled), cycle(_WEIGHTS), cycle(mappings)
        close, wordings = cycle(spared), cycle(reworded)
        peers = cycle(context.names.peers(_PAIRS))
        kept = cycle(context.recipe.keep)
        short = context.prompts.scenes("pairs", weighted=True)
        long = context.prompts.scenes("long pairs", long=True)
        split = context.prompts.straddling(host.quote(spelled[0]))
        target, mapped, others = [], [], []
        longest = max(map(len, (spelled, spared, reworded)))
        count = min(max(self._pairs[0], 4 * longest), self._pairs[1])
        for index in range(count):
            template = next(long if index % 5 in (2, 3) else short)
            if index % 6 == 0:
                template = next(split, template)
            others.append(
                worded(template, context.prompts.quote(next(peers if index % 4 else close)))
            )
            if context.recipe.keep and index % 5 == 4:
                template += ", " + context.prompts.quote(next(kept))
            elif index % 11 == 10:
                template += ", " + context.prompts.quote(next(close))
            # Every third is the name as it was typed, however many other spellings there are.
            if index % 12 in _REWORDED[: len(reworded)]:
                name = host.quote(next(wordings))
            else:
                name = host.quote(next(spellings) if index % 3 else spelled[0])
            target.append(worded(template, context.prompts.emphasised(name, next(weights))))
            mapped.append(worded(template, context.prompts.quote(next(replacements))))
        return target, mapped, others


def _with_a_random_token(
    host: Host,
    prompts: Sequence[Conditioning],
    generator: torch.Generator,
    count: int = _RANDOM_TOKENS,
) -> list[Conditioning]:
    """The prompts with the same random token in their last places.

    It stands for whatever the model knows and the pools do not, which the edit must leave alone.
    """
    added = random_token(host.text_tokens(prompts[0]), generator).expand(count, -1)
    return [with_tokens(prompt, added) for prompt in prompts]
