"""Fits an eraser from the difference that a concept's words make to the very same image tokens."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, cycle, islice
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ...concepts.lists import Concept
from ...concepts.neighbours import Neighbours
from ...concepts.presets import preset_for
from ...edits.gated.eraser import Eraser
from ...edits.gated.meaning.gate import MeaningGate
from ...edits.gated.name.gate import NameGate
from ...edits.gated.paired import PairedEdit
from ...edits.provenance import Provenance
from ...models.batches import random_token, with_tokens
from ...models.precision import full_precision
from ...models.protocol import POOLED, Conditioning, Host
from ...progress import ProgressTracker
from ..background import BackgroundTokens
from ..context import FitContext
from ..faults import not_finite
from ..fitter import ListFitter
from ..keys import beyond_recipe
from ..meaning.fitter import MeaningFitter, has_probes
from ..meaning.responses import ModelResponses
from ..queries import sample_queries
from ..store import FitStore
from . import forcing, regression, strength
from .name_fit import fit_name_gate, gate_prompts
from .pairs import Pair, Pairs

VERSION = 4
"""Part of the cache key: raise it when the same inputs would give another eraser."""

STEPS = 4
RANK = 8
_QUERIES, _TOKENS_A_CHANNEL = 2048, 2
_BALANCES = {
    # An object fills few tokens, and the usual ridge would shrink away its plural's edit.
    "object": regression.Balance(ridge=0.02),
    # A faint trace of a style, as from half of a name in a long prompt, grows into all of it.
    "style": regression.Balance(missed=0.001, sparing=0.5),
}
_RANDOM_TOKENS, _RANDOM_ON_T5 = 12, 3
_EACH_EMBEDDING = 3
"""Further pairs, with one that the search found."""
_LARGEST_GROUP = 16
_SHARED_PROMPTS, _PROMPTS_A_WORDING, _PROBE_ROWS = 750, 3.5, 16
"""Guesses, for the progress bar and the size of a group."""


class Draft(NamedTuple):
    """A concept whose prompts are all encoded, and that now needs only the denoiser."""

    concept: Concept
    neighbours: Neighbours
    mappings: Sequence[str]
    pairs: Pairs
    gate: MeaningFitter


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


class PairedFitter(ListFitter):
    """Fits a text gate, and at each layer an edit from the concept's tokens to its mapping's."""

    def __init__(self, context: FitContext) -> None:
        super().__init__(context)
        self._effort, self._transformer = context.effort, context.host.architecture.transformer
        self.sampler = context.sampler(STEPS, context.recipe.seed)
        self.pictures = context.settings.pictures or context.effort.pictures
        self.rows = self.sampler.rows(self.pictures) + _PROBE_ROWS * has_probes(context)
        if self._transformer:
            self.rows += forcing.PASSES * self._effort.forced_pairs + strength.ROWS
        self._prompts = int(_PROMPTS_A_WORDING * self._effort.wordings)
        self._queries: dict[str, Tensor] = {}

    def identity(self) -> list[object]:
        settings = self.context.settings
        return [1, VERSION, *beyond_recipe(self.context), settings.reach, list(self._effort)]

    def fit_list(self, store: FitStore, tracker: ProgressTracker) -> None:
        for eraser in self.fit_each(self.neighbours(store.waiting)):
            store.save(eraser)

    def neighbours(self, concepts: Sequence[Concept]) -> dict[Concept, Neighbours]:
        """First does what all fits on the model share, with each network's work kept together."""
        context, responses = self.context, self.context.part(ModelResponses)
        cold = not BackgroundTokens.are_cached(context)
        rows = cold * (context.names.survey.rows + has_probes(context) * responses.kind.rows)
        context.tracker.expect(rows)
        context.tracker.expect_prompts(cold * _SHARED_PROMPTS + len(concepts) * self._prompts)
        context.tracker.begin("Getting to know the model", rows)
        context.names.survey.prepare()
        _ = self._background, has_probes(context) and responses.model
        return context.names.neighbours(concepts, known=True)

    def groups(self, concepts: Sequence[Concept]) -> Iterator[tuple[int, Sequence[Concept]]]:
        """As many at a time as have room for their encodings, each with its first's place."""
        size = min(max(self.context.encodings.room // self._prompts - 2, 1), _LARGEST_GROUP)
        return ((first, concepts[first : first + size]) for first in range(0, len(concepts), size))

    def fit_each(
        self, near: Mapping[Concept, Neighbours], also: Callable[[Draft], None] | None = None
    ) -> Iterator[Eraser]:
        """`also` may encode more for each concept, if the whole list is encoded at once."""
        tracker = self.context.tracker
        for first, group in self.groups(list(near)):
            drafts = {}
            for concept in tracker.each("Reading", group, 0, first, len(near)):
                drafts[concept] = self.draft(concept, near[concept])
                if also and len(group) == len(near):
                    also(drafts[concept])
            tracker.expect_prompts((len(near) - first - len(group)) * self._prompts)
            for concept in tracker.each("Fitting", group, self.rows, first, len(near)):
                yield self.fit(drafts.pop(concept))

    @cached_property
    def _background(self) -> BackgroundTokens:
        return BackgroundTokens(self.context)

    @torch.no_grad()
    def gate(self, concept: Concept, anchors: Sequence[str] = ()) -> NameGate:
        return fit_name_gate(self._background, concept, anchors)

    @torch.no_grad()
    def draft(self, concept: Concept, near: Neighbours, mappings: Sequence[str] = ()) -> Draft:
        context, mappings = self.context, mappings or self.context.names.mappings(near)
        pairs = Pairs(context, concept, mappings, [*near.anchors, *context.recipe.keep])
        own = [*chain(*pairs.named), *gate_prompts(context, concept, near.anchors)]
        context.encodings.prepare(own, ["", *pairs.shared])
        gate = MeaningFitter(context, concept, self.gate(concept, near.anchors), near.anchors)
        return Draft(concept, near, mappings, pairs, gate)

    @torch.no_grad()
    def fit(self, draft: Draft, rank: int = RANK, earlier: Eraser | None = None) -> Eraser:
        """An `earlier` fit of the concept lends its gate, and what its search found."""
        host, recipe, start = self.context.host, self.context.recipe, self.context.rows.own
        found = (earlier.text_gate, earlier.provenance.leaks) if earlier else draft.gate.fit()
        (text_gate, leaks), embeddings, named = found, draft.gate.embeddings, draft.pairs.named
        reworded = draft.pairs.reworded(list(map(draft.gate.prompts_of, leaks)))
        if self._transformer:
            layers = self._forced_edits(named, reworded, rank)
        else:
            layers = self._replayed_edits(named, reworded, rank, embeddings)
        only_a_name = isinstance(text_gate, MeaningGate) and not text_gate.wordings
        if only_a_name and not has_probes(self.context) and POOLED not in layers:
            text_gate = text_gate.name  # Which an earlier format can hold.
        eraser = Eraser(
            draft.concept, recipe.kind, "paired", host.architecture, layers,
            edit_negative=recipe.edit_negative, text_gate=text_gate,
        )  # fmt: skip
        factor = recipe.preset.eta / preset_for(recipe.kind).eta
        if self._transformer:
            target, mapped, _ = zip(
                *named[: self._effort.wordings // 2 : 3][: strength.PROMPTS], strict=True
            )
            factor *= strength.best_strength(self.sampler, eraser, target, mapped)
        provenance = Provenance(
            anchors=draft.neighbours.anchors, mappings=tuple(filter(None, draft.mappings)),
            leaks=leaks, embeddings=len(embeddings), rows=self.context.rows.own - start,
        )  # fmt: skip
        return replace(with_strength(eraser, factor), provenance=provenance)

    def _forced_edits(
        self, named: list[Pair], reworded: list[Pair], rank: int
    ) -> dict[str, PairedEdit]:
        """No picture has the concept: joint attention would take it from there for the text's."""
        host, generator = self.context.host, torch.Generator().manual_seed(0)

        def encode(place: int, prompts: Sequence[str]) -> list[Conditioning]:
            encoded = self.sampler.encoded(prompts)
            room = len(host.text_tokens(encoded[0])) - host.end_of(prompts[0]) - _RANDOM_ON_T5
            padded = place % 2 and room > _RANDOM_ON_T5
            return (
                _with_a_random_token(host, encoded, generator, _RANDOM_ON_T5) if padded else encoded
            )

        drawn = [pair.mapped for pair in islice(cycle(named), self.pictures)]
        states = forcing.visited_states(self.sampler, drawn)
        count = self._effort.forced_pairs
        wordings = [*reworded, *islice(cycle(named), count)][:count]
        balance = forcing.STYLE_BALANCE if self.context.recipe.kind == "style" else forcing.BALANCE
        return forcing.forced_edits(self.sampler, states, wordings, rank, encode, balance)

    def _sampled_queries(self, named: list[Pair]) -> dict[str, Tensor]:
        """Half of the pictures lack the concept, as they do once the eraser acts.

        In a quick fit they all do, and serve the whole list.
        """
        if self._effort.budget:
            pairs = islice(cycle(named), 1, 1 + self.pictures)
            return sample_queries(self.sampler, [p[n % 2] for n, p in enumerate(pairs)], _QUERIES)
        if not self._queries:
            drawn = [pair[1 + n % 2] for n, pair in zip(range(self.pictures), cycle(named))]
            self._queries = sample_queries(self.sampler, drawn, _QUERIES)
        return self._queries

    def _replayed_edits(
        self, named: list[Pair], reworded: list[Pair], rank: int, embeddings: Tensor
    ) -> dict[str, PairedEdit]:
        context, host, recipe = self.context, self.context.host, self.context.recipe
        queries, layers = self._sampled_queries(named), {}
        balance = _BALANCES.get(recipe.kind, regression.USUAL)
        generator, every = torch.Generator().manual_seed(0), [*named, *reworded]
        encoded = iter(self.sampler.encoded(list(chain(*every))))
        plain = [list(islice(encoded, 3)) for _ in every]
        # Those that are replayed twice have a random token the second time, and else half do.
        twice = self._effort.twice
        same, varied = (plain, plain) if twice else (plain[::2], plain[1::2])
        triples = [*same, *(_with_a_random_token(host, triple, generator) for triple in varied)]
        for embedding, (_, *rest) in zip([*embeddings] * _EACH_EMBEDDING, plain[::2], strict=False):
            triples.append([with_tokens(rest[0], embedding), *rest])
        triples.sort(key=lambda triple: [len(host.text_tokens(each)) for each in triple])
        with host.running(recipe.size, None) as denoiser:
            for layer, kept in queries.items():
                context.rows.check_in()
                started = time.monotonic()
                count = max(self._effort.tokens, _TOKENS_A_CHANNEL * kept.shape[1])
                shape = len(triples), math.ceil(count / len(triples))
                chosen = kept[torch.randint(len(kept), shape, generator=generator)]
                outputs = [
                    denoiser.replay(layer, chosen, prompts).flatten(0, 1)
                    for prompts in zip(*triples, strict=True)
                ]
                if not all(output.sum(dtype=torch.float32).isfinite() for output in outputs):
                    raise not_finite(layer)
                self.replay_seconds += time.monotonic() - started
                with full_precision(outputs[0]) as t:
                    p, n = outputs[1].float(), outputs[2].float()
                    layers[layer] = regression.solve(t, p, torch.cat([p, n]), rank, balance)
        return layers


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
