"""Tries an eraser's text gate on many prompts about other things. It samples nothing."""

from __future__ import annotations

import random
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from torch import Tensor

from ...concepts.lexicon import sentences
from ...concepts.presets import shipped_pool
from ...concepts.wordings import CARRIERS
from ...edits.gated.bank import Bank
from ..context import FitContext
from ..meaning.first_step import STEPS, first_responses

_OF_ITS_KIND, _OF_OTHER_KINDS = 100, 25
_OF_THE_USERS = 200
_FEW_SENTENCES, _RESPONSES = 16, 12


class Hit(NamedTuple):
    """Something other than the concept that opened its gate."""

    label: str
    """A name, or a whole sentence."""
    is_name: bool
    prompt: str
    by: str = ""
    """What the gate went by."""


class _Prompt(NamedTuple):
    hit: Hit
    tokens: Tensor


class FalseOpenScreen:
    """Finds unrelated prompts that open a gate, among sentences that no gate was fitted on."""

    def __init__(self, context: FitContext, brief: bool) -> None:
        """A `brief` one has fewer sentences, and the names that the model responds to most."""
        self._context, self._brief, self._carried = context, brief, context.names.survey.carried

    def hits(self, bank: Bank, names: Sequence[str]) -> tuple[int, list[Hit]]:
        """How many prompts were tried, and those that opened a gate. `names` are tried first."""
        first = self._read([Hit(name, True, self._carried(name)) for name in names])
        prompts = {prompt.hit.prompt: prompt for prompt in [*first, *self._shared]}
        sampled = [prompt.hit.prompt for prompt in first[:_RESPONSES]] if bank.watches else []
        # A transformer's response costs a row, so only the first names are given one.
        responses = [*first_responses(self._context.sampler(STEPS, 0), sampled)] if sampled else []
        response_of = dict(zip(sampled, responses, strict=True)).get
        opened = {
            hit.label: hit._replace(by=reading.by)
            for text, (hit, tokens) in prompts.items()
            for reading in bank.readings(tokens, text, response=response_of(text)).values()
        }
        return len(prompts), list(opened.values())

    @cached_property
    def few(self) -> list[Hit]:
        """What a brief one tries."""
        some = sentences("check")[:: 1 + len(sentences("check")) // _FEW_SENTENCES]
        names = (
            Hit(name, True, prompt) for name, prompt in self._context.names.survey.shortlisted()
        )
        return [*(Hit(sentence, False, sentence) for sentence in some), *names]

    @cached_property
    def _shared(self) -> list[_Prompt]:
        context, rng = self._context, random.Random(0)
        if self._brief:
            prompts = self._read(self.few)
        else:
            hits = [Hit(sentence, False, sentence) for sentence in sentences("check")]
            for pool in CARRIERS:
                count = _OF_ITS_KIND if pool == context.recipe.preset.pool else _OF_OTHER_KINDS
                names = [concept.name for concept in shipped_pool(pool)]
                chosen = rng.sample(names, min(count, len(names)))
                hits += (Hit(name, True, self._carried(name, pool)) for name in chosen)
            users = context.settings.concepts("pool")[:_OF_THE_USERS]
            own = [Hit(concept.name, True, self._carried(concept.name)) for concept in users]
            prompts = [*self._read(hits, cached=True), *self._read(own, cached=True)]
        return [prompt for prompt in prompts if not context.erased.covers(prompt.hit.prompt)]

    def _read(self, hits: Sequence[Hit], cached: bool = False) -> list[_Prompt]:
        texts = [hit.prompt for hit in hits]
        return (
            list(map(_Prompt, hits, self._context.tokens.for_gates(texts, cached))) if hits else []
        )
