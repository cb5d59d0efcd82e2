"""Fits the gate that tells whether a model would draw a concept for a prompt."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import cycle
from typing import Any

import torch
from torch import Tensor

from ...concepts import settings
from ...concepts.lists import Concept
from ...concepts.neighbours import ErasedNames
from ...concepts.presets import shipped_pool
from ...concepts.variants import variants
from ...concepts.wordings import contexts, forms, plural, worded
from ...concepts.words import phrase_of
from ...edits.gated.gate_type import MEANING
from ...edits.gated.meaning.gate import HeadProbe, MeaningGate, ResponseProbe, SummaryProbe
from ...edits.gated.meaning.reader import MeaningReader
from ...edits.gated.name.gate import NameGate
from ...models.transcripts import Transcript
from ..context import FitContext
from .discriminant import Leeway, Responses
from .first_step import FirstResponses
from .heads import HeadResponses
from .summary import summary_probe
from .vocabulary import Vocabulary
from .word_search import hear

_LEAST_CUT = {"style": 0.4, "explicit": 0.4, "person": 0.5, "object": 0.55}
"""A style comes by degrees. A thing is drawn or is not, and its look-alikes come nearer."""
_STRICT = 0.6
"""What the reach `strict` leaves of a cut."""
_LEADS, _MOST_HEARD = 8, 6
_NEAR = 0.3
"""A word or a look-alike is looked into from this score."""
_TOO_NEAR = -0.25
"""Something to keep is excused from this margin, since its own prompts will vary."""


class MeaningFitter:
    """Adds probes to name gates. What they share is computed once for a model, and cached."""

    def __init__(self, context: FitContext, background: Sequence[str]) -> None:
        """`background` has prompts about everything else."""
        self._context, self._background = context, background
        share = _STRICT if context.settings.reach == settings.STRICT else 1.0
        self._leeway = Leeway(_LEAST_CUT[context.recipe.kind], share)
        own = contexts(context.recipe.kind, context.prompts.texts("fit"))
        self._templates = list(context.prompts.introduced(iter(own)))

    def fit(
        self, concept: Concept, name: NameGate, alike: Sequence[str]
    ) -> tuple[MeaningGate, tuple[str, ...]]:
        """The gate, and the words that were found to bring the concept back.

        `alike` are names on which it must stay shut.
        """
        context = self._context
        gate = MeaningGate(name, wordings=self._phrases(context.descriptions.get(concept, ())))
        if context.settings.reach == settings.NAME:
            return gate, ()
        own = ErasedNames([Concept(tuple(variants(concept, context.recipe.kind)))])
        others = torch.tensor([not own.covers(prompt) for prompt in self._model.prompts])
        if others.sum() < len(others) / 2:
            return gate, ()
        named, order = self._named(concept)
        strangers = self._model.strangers
        rows = Responses(
            self._model.background[others], strangers, strangers[:0], self._model.of(named),
            self._unnamed[order],
        )  # fmt: skip
        probe, leaks = self._model.probe(rows, self._leeway), {}
        if probe:
            leads = [word for word in self._leads(name, probe) if not own.covers(word)]
            near = self._near(probe, leads)[:_MOST_HEARD]
            heard = hear(context, concept.name, near, self._templates)
            leaks = {word: how for word, how in heard.items() if how.draws_it}
            rivals = [*self._near(probe, alike), *(w for w in heard if heard[w].draws_another)]
            if rivals:
                prompts = [self._worded(t, rival) for rival in rivals for t in self._templates[:2]]
                probe = self._model.probe(rows._replace(rivals=self._model.of(prompts)), self._leeway)
        if context.host.architecture.transformer:
            gate = gate._replace(response=probe)
        else:
            gate = gate._replace(heads=probe, summary=self._summary(name, others, named, order))
        certain = [word for word in leaks if leaks[word].stands_for_it]
        wordings = self._phrases([*gate.wordings, *self._unclaimed(certain)])
        return gate._replace(wordings=wordings, excused=self._excused(gate)), tuple(leaks)

    def _named(self, concept: Concept) -> tuple[list[str], list[int]]:
        """Prompts with every name and every template, and the number of each one's template."""
        names = forms(concept, self._context.recipe.kind)[: len(concept.names)]
        order = [n % len(self._templates) for n in range(max(len(names), len(self._templates)))]
        quoted = cycle(map(self._context.host.quote, names))
        return [worded(self._templates[n], next(quoted)) for n in order], order

    def _summary(
        self, name: NameGate, others: Tensor, named: Sequence[str], order: Sequence[int]
    ) -> SummaryProbe | None:
        read = self._context.tokens.for_gates
        background, blank = (read(each, cached=True) for each in (self._background, self._blank))
        texts = read(named), [blank[number] for number in order]
        return summary_probe(name.whitening, background, others, *texts, self._leeway.share)

    def _leads(self, name: NameGate, probe: HeadProbe | ResponseProbe) -> list[str]:
        """Words of the vocabulary that may bring it back, unless they are to be kept."""
        kept = self._phrases([f for n in self._context.recipe.keep for f in (n, plural(n))])
        leads = self._vocabulary.like(name, _LEADS)
        if isinstance(probe, HeadProbe):
            leads += self._vocabulary.taken_by(probe, 2 * _LEADS)
        return [word for word in dict.fromkeys(leads) if phrase_of(word) not in kept]

    def _near(self, probe: HeadProbe | ResponseProbe, words: Sequence[str]) -> list[str]:
        """Those to which the model responds somewhat as it does to the name, the nearest first."""
        prompts = [self._worded(self._templates[0], word) for word in words]
        scores = self._model.scores(probe, prompts).tolist() if words else []
        return [w for s, w in sorted(zip(scores, words, strict=True), reverse=True) if s >= _NEAR]

    def _unclaimed(self, words: Sequence[str]) -> list[str]:
        """A word of another name means something else there, so its letters must not count."""
        recipe = self._context.recipe
        pools = (*recipe.pool, *shipped_pool(recipe.preset.pool)) if words else ()
        names = [*recipe.keep, *(name for other in pools for name in other.names)]
        claimed = {word for name in names for word in phrase_of(name).split()}
        return [word for word in words if phrase_of(word) not in claimed]

    def _excused(self, gate: MeaningGate) -> tuple[str, ...]:
        context, reader, near = self._context, MeaningReader({0: gate}), []
        for kept in context.settings.concepts("keep") if gate.probes else ():
            prompt = self._worded(self._templates[0], kept.name)
            words = Transcript(prompt, whole=True)
            if gate.response:
                found = reader.read_response(self._model.of([prompt])[0], words, _TOO_NEAR)
            else:
                found = reader.read(context.tokens.whole(prompt), words, _TOO_NEAR)
            if found and found[0].by == MEANING:
                near += variants(kept, context.recipe.kind)
        return self._phrases(near)

    def _worded(self, template: str, name: str) -> str:
        return worded(template, self._context.prompts.quote(name))

    @staticmethod
    def _phrases(texts: Sequence[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(filter(None, map(phrase_of, texts))))

    @cached_property
    def _model(self) -> Any:
        """`HeadResponses` or `FirstResponses`, which answer to the same calls."""
        kind = FirstResponses if self._context.host.architecture.transformer else HeadResponses
        return kind(self._context, self._background)

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self._context.host, self._context.cache, self._context.tokens)

    @cached_property
    def _blank(self) -> list[str]:
        return [worded(template, "") for template in self._templates]

    @cached_property
    def _unnamed(self) -> Tensor:
        responses: Tensor = self._model.of(self._blank)
        return responses
