"""Fits the gate that tells whether a model would draw a concept for a prompt."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import torch

from ...concepts import settings
from ...concepts.lists import Concept
from ...concepts.neighbours import ErasedNames, akin_to
from ...concepts.variants import variants
from ...concepts.wordings import plural, worded
from ...concepts.words import phrase_of
from ...edits.gated.gate_type import MEANING, margins
from ...edits.gated.meaning.gate import HeadProbe, MeaningGate, ResponseProbe, SummaryProbe
from ...edits.gated.meaning.reader import MeaningReader
from ...edits.gated.name.gate import NameGate
from ...models.transcripts import Transcript
from ..context import FitContext
from . import embedding_search
from .discriminant import Leeway, Responses
from .heads import taken
from .responses import ModelResponses
from .summary import summary_probe
from .word_search import PICTURES, hear

_LEAST_CUT = {
    "style": (0.33, 0.4), "explicit": (0.4, 0.5), "person": (0.5, 0.75), "object": (0.5, 0.75),
}  # fmt: skip
"""On a UNet and on a transformer, whose first step shows little more than a thing's colour.
A style comes by degrees. A thing is drawn or is not, and its look-alikes come nearer."""
_CLEAR_THING = 0.4
"""In a first step, a thing that does not stand far out of other text is told by colour alone."""
_RIDGE_WITHOUT_WORDS = 0.2
"""An embedding that a search found has much that no word has, which a small ridge would go by."""
_STRICT = 0.6
"""What the reach `strict` leaves of a cut."""
_WORDS_FOR_A_LEAD, _MOST_LEADS = 1024, 8
_POOL_LEADS, _MOST_HEARD = 3, 4
_NEAR = 0.3
"""A word or a look-alike is looked into from this score."""
_DEAF = 0.65
"""Heads that need a higher cut than this against ordinary text catch too little by themselves."""
_SAFE = 0.3
"""A word with this margin opens the gate in longer prompts too."""
_TOO_NEAR = -0.25
"""Something to keep is excused from this margin, since its own prompts will vary."""

Probe = HeadProbe | ResponseProbe


class _Suspects(NamedTuple):
    """A first probe, and what it takes for somewhat like the concept, the nearest first."""

    probe: Probe | None
    unheard: bool
    """Whether it catches too little by itself."""
    words: Sequence[str] = ()
    names: Sequence[str] = ()


def has_probes(context: FitContext) -> bool:
    """A probe that was not tried on the denoiser would open on look-alikes."""
    return bool(context.effort.words) and context.settings.reach != settings.NAME


class MeaningFitter:
    """Adds probes to one name gate. All its prompts are encoded at once, and sampled in `fit`."""

    def __init__(
        self, context: FitContext, concept: Concept, name: NameGate, alike: Sequence[str]
    ) -> None:
        """`alike` are names on which the gate must stay shut."""
        self._context, self._concept, self._name, self._alike = context, concept, name, alike
        self._shared = context.part(ModelResponses)
        share = _STRICT if context.settings.reach == settings.STRICT else 1.0
        kind, self._transformer = context.recipe.kind, bool(context.host.architecture.transformer)
        noisiest = _CLEAR_THING if self._transformer and kind in ("object", "person") else 1.0
        self._leeway = Leeway(_LEAST_CUT[kind][self._transformer], share, noisiest)
        if not name.naming.names:
            self._leeway = self._leeway._replace(ridge=_RIDGE_WITHOUT_WORDS)
        self._own = ErasedNames([Concept(tuple(variants(concept, kind)))])
        self._named, self._order = self._shared.named(concept)
        self._probed = has_probes(context) and 2 * self._others.sum() >= len(self._others)
        self.embeddings = torch.empty(0)
        """Some that bring the concept back, on which the gate opens."""
        self.leads: Sequence[str] = ()
        """The words that `fit` may find to do so."""
        if self._probed:
            self._prepare()

    def fit(self) -> tuple[MeaningGate, tuple[str, ...]]:
        """The gate, and the words that were found to bring the concept back."""
        described = self._context.descriptions.get(self._concept, ())
        gate = MeaningGate(self._name, wordings=_phrases(described))
        if not self._probed:
            return gate, ()
        probe, unheard, _, close = self._suspects
        rivals, leaks = self._heard()
        probe = self._sparing(probe, rivals) if probe and rivals else probe
        # Letters are the last resort, since they cannot tell a word's other senses.
        missed = [word for word in leaks if not probe or not self._opens_well(probe, word)]
        if isinstance(probe, ResponseProbe):
            gate = gate._replace(response=probe)
        elif not self._transformer:
            # The encoder alone confuses look-alikes that the denoiser tells apart.
            gate = gate._replace(heads=probe, summary=self._summary() if unheard else None)
        excused = self._excused(gate, [*self._alike, *close])
        return gate._replace(wordings=_phrases([*gate.wordings, *missed]), excused=excused), leaks

    def prompts_of(self, word: str) -> list[str]:
        """Those in which a word is heard."""
        quoted = self._context.prompts.quote(word)
        return [worded(template, quoted) for template in self._shared.templates[:PICTURES]]

    def _prepare(self) -> None:
        """A transformer's suspects are known only from the denoiser, so all leads are encoded."""
        context, shared = self._context, list(self._shared.blank)
        if self._transformer:
            self.leads, names = self._word_leads(None), self._alike
            shared += (p for name in self._shared.shortlist for p in self.prompts_of(name))
        else:
            self.embeddings = self._shared.embeddings(self._concept)
            _, _, self.leads, names = self._suspects
        own = [
            p for word in (self._concept.name, *self.leads, *names) for p in self.prompts_of(word)
        ]
        own += (self.prompts_of(kept.name)[0] for kept in context.settings.concepts("keep"))
        context.encodings.prepare([*self._named, *own], shared)

    @cached_property
    def _others(self) -> torch.Tensor:
        """Marks the background's prompts that do not name the concept."""
        return torch.tensor([not self._own.covers(p) for p in self._shared.model.prompts])

    @cached_property
    def _suspects(self) -> _Suspects:
        model, unnamed = self._shared.model, self._shared.unnamed[self._order]
        rows = Responses(
            model.background[self._others], model.strangers, model.of(self._named), unnamed
        )
        probe = model.probe(rows, self._leeway)
        unheard = probe is None or bool(probe.cut > _DEAF * self._leeway.share)
        if not probe:
            return _Suspects(None, unheard)
        if len(self.embeddings):
            probe = self._closing(probe, rows)
        words, names = self._word_leads(probe), self._name_leads(probe)
        self._context.encodings.prepare(self.prompts_of(each)[0] for each in (*words, *names))
        return _Suspects(probe, unheard, self._near(probe, words), self._near(probe, names))

    def _heard(self) -> tuple[list[str], tuple[str, ...]]:
        """The suspects that draw something else, and those that draw the concept."""
        _, _, words, names = self._suspects
        prompts = {each: self.prompts_of(each) for each in (*words, *names)}
        heard = hear(
            self._context,
            self.prompts_of(self._concept.name),
            self._shared.blank[:PICTURES],
            prompts,
        )
        rivals = [word for word in words if heard[word].draws_another]
        rivals += [name for name in names if heard[name].draws and not heard[name].draws_it]
        return rivals, tuple(word for word in words if heard[word].draws_it)

    def _closing(self, probe: HeadProbe, rows: Responses) -> HeadProbe:
        """It is fitted again, with the embeddings that it misses among the names."""
        model, unnamed = self._shared.model, self._shared.unnamed
        texts = embedding_search.embedded(self._shared.blank_tokens, self.embeddings)
        missed = [number for number, text in enumerate(texts) if probe.score(text) <= probe.cut]
        if not missed:
            return probe
        rows = rows._replace(
            named=torch.cat([rows.named, taken(model.heads, texts)[missed]]),
            unnamed=torch.cat([rows.unnamed, unnamed[[n % len(unnamed) for n in missed]]]),
        )
        return model.probe(rows, self._leeway) or probe

    def _sparing(self, probe: Probe, rivals: Sequence[str]) -> Probe | None:
        """It is cut above them. Turning it away from them would not spare those like them."""
        cut = self._leeway.past(float(probe.cut), float(self._scores(probe, rivals).max()))
        return None if cut is None else probe._replace(cut=cut)

    def _opens_well(self, probe: Probe, word: str) -> bool:
        return bool(margins(self._scores(probe, [word]).min(), probe.cut) > _SAFE)

    def _scores(self, probe: Probe, words: Sequence[str]) -> torch.Tensor:
        prompts = [prompt for word in words for prompt in self.prompts_of(word)]
        scores: torch.Tensor = self._shared.model.scores(probe, prompts)
        return scores

    def _summary(self) -> SummaryProbe | None:
        read, blank = self._context.tokens.for_gates, self._shared.blank_tokens
        texts = read(self._named), [blank[number] for number in self._order]
        background = read(self._shared.model.prompts, cached=True)
        whitening, share = self._name.whitening, self._leeway.share
        return summary_probe(whitening, background, self._others, *texts, share)

    def _word_leads(self, probe: Probe | None) -> list[str]:
        """Words of the vocabulary that may bring it back, unless they are to be spared."""
        count = min(self._context.effort.words // _WORDS_FOR_A_LEAD, _MOST_LEADS)
        spared = [*self._context.recipe.keep, *self._alike]
        kept = _phrases([*spared, *map(plural, spared)])
        leads = self._shared.vocabulary.like(self._name, count + 1)
        if isinstance(probe, HeadProbe):
            leads += self._shared.vocabulary.taken_by(probe, 2 * count - 2)
        distinct = dict.fromkeys(leads)
        return [w for w in distinct if phrase_of(w) not in kept and not self._own.covers(w)]

    def _name_leads(self, probe: Probe) -> list[str]:
        """Its look-alikes, and the pool's other names that the model may take for it."""
        context = self._context
        scored = self._shared.pool_names(probe)
        others = (n for n in scored if not (context.erased.covers(n) or akin_to(self._concept)(n)))
        return list(dict.fromkeys([*self._alike, *islice(others, _POOL_LEADS)]))

    def _near(self, probe: Probe, words: Sequence[str]) -> list[str]:
        """Those to which the model responds somewhat as it does to the name, the nearest first."""
        prompts = [self.prompts_of(word)[0] for word in words]
        scores = self._shared.model.scores(probe, prompts).tolist() if words else []
        ranked = sorted(zip(scores, words, strict=True), reverse=True)
        return [word for score, word in ranked[:_MOST_HEARD] if score >= _NEAR]

    def _excused(self, gate: MeaningGate, alike: Sequence[str]) -> tuple[str, ...]:
        context, reader, near = self._context, MeaningReader({0: gate}), []
        spared = [
            *context.settings.concepts("keep"),
            *(Concept((name,)) for name in dict.fromkeys(alike)),
        ]
        for kept in spared if gate.probes else ():
            prompt = self.prompts_of(kept.name)[0]
            words = Transcript(prompt, whole=True)
            if gate.response:
                found = reader.read_response(self._shared.model.of([prompt])[0], words, _TOO_NEAR)
            else:
                found = reader.read(context.tokens.whole(prompt), words, _TOO_NEAR)
            if found and found[0].by == MEANING:
                near += variants(kept, context.recipe.kind)
        return _phrases(near)


def _phrases(texts: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(phrase_of, texts))))
