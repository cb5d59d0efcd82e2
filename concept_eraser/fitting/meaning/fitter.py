"""Fits the gate that tells whether a model would draw a concept for a prompt."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, partial
from itertools import cycle

import torch
from torch import Tensor

from ...concepts import settings
from ...concepts.lists import Concept
from ...concepts.neighbours import ErasedNames
from ...concepts.variants import variants
from ...concepts.wordings import contexts, forms, worded
from ...concepts.words import phrase_of
from ...edits.gated.gate_type import MEANING
from ...edits.gated.meaning.gate import MeaningGate
from ...edits.gated.meaning.reader import MeaningReader
from ...edits.gated.name.gate import NameGate
from ...models.transcripts import Transcript
from ..paired.background import BackgroundTokens
from .discriminant import STRICT
from .first_step import first_responses, response_probe
from .heads import HeadResponses
from .summary import summary_probe
from .vocabulary import Vocabulary
from .word_search import LEADS, Leaks, leaks_among

_STEPS = 4
_BACKGROUND_ROWS = 128
_TOO_NEAR = -0.25
"""Something to keep is excused from this margin, since its own prompts will vary."""


class MeaningFitter:
    """Adds probes to name gates. What they share is computed once for a model, and cached."""

    def __init__(self, background: BackgroundTokens) -> None:
        self._context = context = background.context
        self._prompts = background.prompt_sets[0].prompts
        if context.host.architecture.transformer:
            self._prompts = self._prompts[:: 1 + (len(self._prompts) - 1) // _BACKGROUND_ROWS]
        self._sampler = context.sampler(_STEPS, context.recipe.seed)
        self._share = STRICT if context.settings.reach == settings.STRICT else 1.0
        own = contexts(context.recipe.kind, context.prompts.texts("fit"))
        self.templates = list(context.prompts.introduced(iter(own)))

    def fit(self, concept: Concept, name: NameGate) -> tuple[MeaningGate, tuple[str, ...]]:
        """The gate, and the words that were found to bring the concept back."""
        described = tuple(map(phrase_of, self._context.descriptions.get(concept, ())))
        if self._context.settings.reach == settings.NAME:
            return MeaningGate(name, wordings=described), ()
        gate = self._with_probes(concept, name)
        leaks = self._leaks(concept, gate)
        wordings = tuple(dict.fromkeys([*described, *map(phrase_of, leaks.certain)]))
        return gate._replace(wordings=wordings, excused=self._excused(gate)), leaks.words

    def _with_probes(self, concept: Concept, name: NameGate) -> MeaningGate:
        context, kind = self._context, self._context.recipe.kind
        names = forms(concept, kind)[: len(concept.names)]
        pairs = zip(
            range(max(len(names), len(self.templates))), cycle(names), cycle(self.templates)
        )
        named = [worded(template, context.host.quote(own)) for _, own, template in pairs]
        covers = ErasedNames([Concept(tuple(variants(concept, kind)))]).covers
        others = torch.tensor([not covers(prompt) for prompt in self._prompts])
        order = [index % len(self.templates) for index in range(len(named))]
        if others.sum() < len(others) / 2:
            return MeaningGate(name)
        if context.host.architecture.transformer:
            own = first_responses(self._sampler, named, order)
            rows = self._first_responses[others], own, self._unnamed_responses[order]
            return MeaningGate(name, response=response_probe(*rows, self._share))
        texts = context.tokens.for_gates(named), [self.unnamed[index] for index in order]
        return MeaningGate(
            name,
            heads=self.heads.probe(others, *texts, self._share),
            summary=summary_probe(name.whitening, self._texts, others, *texts, self._share),
        )

    def _leaks(self, concept: Concept, gate: MeaningGate) -> Leaks:
        """Only the denoiser can confirm a lead: to an encoder, opposites are alike."""
        if not (gate.heads or gate.response):
            return Leaks()
        leads = self._vocabulary.like(gate.name, LEADS)
        if gate.heads:
            leads += self._vocabulary.taken_by(gate.heads, self.unnamed[0], LEADS)
        score = partial(self._scores, gate)
        return leaks_among(self._context, concept, leads, self.templates, score)

    def _scores(self, gate: MeaningGate, prompts: Sequence[str]) -> Tensor:
        """How far the denoiser responds to each as it does to the name."""
        if gate.response:
            return gate.response.score(first_responses(self._sampler, prompts, [0] * len(prompts)))
        assert gate.heads
        texts = self._context.tokens.for_gates(prompts)
        return torch.stack([gate.heads.score(text.float()) for text in texts])

    def _excused(self, gate: MeaningGate) -> tuple[str, ...]:
        context, reader, near = self._context, MeaningReader({0: gate}), []
        for kept in context.settings.concepts("keep") if gate.probes else ():
            prompt = worded(self.templates[0], context.prompts.quote(kept.name))
            words = Transcript(prompt, whole=True)
            if gate.response:
                (response,) = first_responses(self._sampler, [prompt], [0])
                found = reader.read_response(response, words, _TOO_NEAR)
            else:
                found = reader.read(context.tokens.whole(prompt), words, _TOO_NEAR)
            if found and found[0].by == MEANING:
                near += variants(kept, context.recipe.kind)
        return tuple(dict.fromkeys(filter(None, map(phrase_of, near))))

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self._context.host, self._context.cache, self._context.tokens)

    @cached_property
    def heads(self) -> HeadResponses:
        return HeadResponses(self._context, self._prompts)

    @cached_property
    def unnamed(self) -> list[Tensor]:
        """A UNet's text for each of the templates, with nothing in its place."""
        prompts = [worded(template, "") for template in self.templates]
        return [text.float() for text in self._context.tokens.for_gates(prompts, cached=True)]

    @cached_property
    def _texts(self) -> Sequence[Tensor]:
        return self._context.tokens.for_gates(self._prompts, cached=True)

    @cached_property
    def _unnamed_responses(self) -> Tensor:
        return self._shared([worded(t, "") for t in self.templates], self._context.recipe.seed)

    @cached_property
    def _first_responses(self) -> Tensor:
        return self._shared(self._prompts, 0)

    def _shared(self, prompts: Sequence[str], seed: int) -> Tensor:
        sampler = self._context.sampler(_STEPS, seed, shared=True)
        return self._context.cache.get(
            ["responses", sampler.size, sampler.sigmas[0], seed],
            prompts,
            lambda: {"rows": first_responses(sampler, prompts, range(len(prompts)))},
        )["rows"]
