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
from ...concepts.variants import variants
from ...concepts.wordings import contexts, forms, plural, worded
from ...concepts.words import phrase_of
from ...edits.gated.gate_type import MEANING, margins
from ...edits.gated.meaning.gate import HeadProbe, MeaningGate, ResponseProbe, SummaryProbe
from ...edits.gated.meaning.reader import MeaningReader
from ...edits.gated.name.gate import NameGate
from ...models.transcripts import Transcript
from ..background import background_prompts
from ..context import FitContext
from . import embedding_search
from .discriminant import Leeway, Responses
from .first_step import FirstResponses
from .heads import HeadResponses, taken
from .summary import summary_probe
from .vocabulary import Vocabulary
from .word_search import hear

_LEAST_CUT = {
    "style": (0.33, 0.4), "explicit": (0.4, 0.5), "person": (0.5, 0.75), "object": (0.5, 0.75),
}  # fmt: skip
"""On a UNet and on a transformer, whose first step shows little more than a thing's colour.
A style comes by degrees. A thing is drawn or is not, and its look-alikes come nearer."""
_CLEAR_THING = 0.4
"""In a first step, a thing that does not stand far out of other text is told by colour alone."""
_STRICT = 0.6
"""What the reach `strict` leaves of a cut."""
_LEADS, _KNOWN, _MOST_HEARD = 8, 16, 6
_NEAR = 0.3
"""A word or a look-alike is looked into from this score."""
_DEAF = 0.65
"""Heads that need a higher cut than this against ordinary text catch too little by themselves."""
_SAFE = 0.3
"""A word with this margin opens the gate in longer prompts too."""
_TOO_NEAR = -0.25
"""Something to keep is excused from this margin, since its own prompts will vary."""

Probe = HeadProbe | ResponseProbe


class MeaningFitter:
    """Adds probes to name gates. What they share is computed once for a model, and cached."""

    def __init__(self, context: FitContext) -> None:
        self._context = context
        share = _STRICT if context.settings.reach == settings.STRICT else 1.0
        kind, transformer = context.recipe.kind, bool(context.host.architecture.transformer)
        noisiest = _CLEAR_THING if transformer and kind in ("object", "person") else 1.0
        self._leeway = Leeway(_LEAST_CUT[kind][transformer], share, noisiest)
        own = contexts(context.recipe.kind, context.prompts.texts("fit"))
        self.templates = list(context.prompts.introduced(iter(own)))

    @torch.no_grad()
    def embeddings(self, concept: Concept, seed: int = 0) -> Tensor:
        """Some that bring it back, for a text's last places. Only a UNet's can be searched for."""
        context = self._context
        if context.host.architecture.transformer:
            return torch.empty(0)
        named, order = self._named(concept)
        blank = context.tokens.for_gates(self._blank, cached=True)
        changes = self._model.of(named) - self._unnamed[order]
        return embedding_search.search(self._model.heads, [blank[n] for n in order], changes, seed)

    def fit(
        self, concept: Concept, name: NameGate, alike: Sequence[str], embeddings: Tensor
    ) -> tuple[MeaningGate, tuple[str, ...]]:
        """The gate, and the words that were found to bring the concept back.

        `alike` are names on which it must stay shut, and it must open on the `embeddings`.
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
        model = self._model
        rows = Responses(
            model.background[others], model.strangers, model.of(named), self._unnamed[order]
        )
        probe, leaks, missed = model.probe(rows, self._leeway), [], []
        unheard = probe is None or probe.cut > _DEAF * self._leeway.share
        if probe and len(embeddings):
            probe = self._closing(probe, rows, embeddings)
        if probe:
            leads = [word for word in self._leads(name, probe, alike) if not own.covers(word)]
            # A transformer's vocabulary gives few leads, so the names that it knows stand in.
            known = context.names.peers(_KNOWN) if context.host.architecture.transformer else []
            tried = list(dict.fromkeys([*alike, *known]))
            near, close = (
                self._near(probe, leads)[:_MOST_HEARD],
                self._near(probe, tried)[:_MOST_HEARD],
            )
            alike = [*alike, *close]
            heard = hear(context, concept.name, [*near, *close], self.templates)
            rivals = [word for word in near if heard[word].draws_another]
            rivals += [other for other in close if heard[other].draws and not heard[other].draws_it]
            probe = self._sparing(probe, rivals) if rivals else probe
            leaks = [word for word in near if heard[word].draws_it]
            # Letters are the last resort, since they cannot tell a word's other senses.
            missed = [w for w in leaks if not probe or not self._opens_well(probe, w)]
        if context.host.architecture.transformer:
            gate = gate._replace(response=probe)
        elif unheard:  # The encoder alone confuses look-alikes that the denoiser tells apart.
            gate = gate._replace(heads=probe, summary=self._summary(name, others, named, order))
        else:
            gate = gate._replace(heads=probe)
        wordings = self._phrases([*gate.wordings, *missed])
        return gate._replace(wordings=wordings, excused=self._excused(gate, alike)), tuple(leaks)

    def _closing(self, probe: HeadProbe, rows: Responses, embeddings: Tensor) -> HeadProbe:
        """It is fitted again, with those that it misses among the names."""
        blank = self._context.tokens.for_gates(self._blank, cached=True)
        texts = embedding_search.embedded(blank, embeddings)
        missed = [number for number, text in enumerate(texts) if probe.score(text) <= probe.cut]
        if not missed:
            return probe
        rows = rows._replace(
            named=torch.cat([rows.named, taken(self._model.heads, texts)[missed]]),
            unnamed=torch.cat([rows.unnamed, self._unnamed[[n % len(blank) for n in missed]]]),
        )
        return self._model.probe(rows, self._leeway) or probe

    def _sparing(self, probe: Probe, rivals: Sequence[str]) -> Probe | None:
        """It is cut above them. Turning it away from them would not spare those like them."""
        cut = self._leeway.past(float(probe.cut), float(self._scores(probe, rivals).max()))
        return None if cut is None else probe._replace(cut=cut)

    def _opens_well(self, probe: Probe, word: str) -> bool:
        return bool(margins(self._scores(probe, [word]).min(), probe.cut) > _SAFE)

    def _scores(self, probe: Probe, words: Sequence[str]) -> Tensor:
        prompts = [self._worded(form, word) for word in words for form in self.templates[:2]]
        scores: Tensor = self._model.scores(probe, prompts)
        return scores

    def _named(self, concept: Concept) -> tuple[list[str], list[int]]:
        """Prompts with every name and every template, and the number of each one's template."""
        names = forms(concept, self._context.recipe.kind)[: len(concept.names)]
        order = [n % len(self.templates) for n in range(max(len(names), len(self.templates)))]
        quoted = cycle(map(self._context.host.quote, names))
        return [worded(self.templates[n], next(quoted)) for n in order], order

    def _summary(
        self, name: NameGate, others: Tensor, named: Sequence[str], order: Sequence[int]
    ) -> SummaryProbe | None:
        read = self._context.tokens.for_gates
        background, blank = (read(each, cached=True) for each in (self._background, self._blank))
        texts = read(named), [blank[number] for number in order]
        return summary_probe(name.whitening, background, others, *texts, self._leeway.share)

    def _leads(self, name: NameGate, probe: Probe, alike: Sequence[str]) -> list[str]:
        """Words of the vocabulary that may bring it back, unless they are to be spared."""
        spared = [*self._context.recipe.keep, *alike]
        kept = self._phrases([*spared, *map(plural, spared)])
        leads = self._vocabulary.like(name, _LEADS)
        if isinstance(probe, HeadProbe):
            leads += self._vocabulary.taken_by(probe, 2 * _LEADS)
        return [word for word in dict.fromkeys(leads) if phrase_of(word) not in kept]

    def _near(self, probe: Probe, words: Sequence[str]) -> list[str]:
        """Those to which the model responds somewhat as it does to the name, the nearest first."""
        prompts = [self._worded(self.templates[0], word) for word in words]
        scores = self._model.scores(probe, prompts).tolist() if words else []
        return [w for s, w in sorted(zip(scores, words, strict=True), reverse=True) if s >= _NEAR]

    def _excused(self, gate: MeaningGate, alike: Sequence[str]) -> tuple[str, ...]:
        context, reader, near = self._context, MeaningReader({0: gate}), []
        spared = [
            *context.settings.concepts("keep"),
            *(Concept((name,)) for name in dict.fromkeys(alike)),
        ]
        for kept in spared if gate.probes else ():
            prompt = self._worded(self.templates[0], kept.name)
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
    def _background(self) -> list[str]:
        return background_prompts(self._context)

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
        return [worded(template, "") for template in self.templates]

    @cached_property
    def _unnamed(self) -> Tensor:
        responses: Tensor = self._model.of(self._blank)
        return responses
