"""Tries an eraser's text gate on hundreds of prompts about other things. It samples nothing."""

from __future__ import annotations

import random
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from torch import Tensor

from ...concepts.lexicon import sentences
from ...concepts.presets import shipped_pool
from ...concepts.wordings import CARRIERS, worded
from ...edits.gated.bank import Bank
from ...edits.gated.eraser import Eraser
from ...edits.gated.gate_type import Reading
from ..context import FitContext
from ..meaning.first_step import STEPS, first_responses

_OF_ITS_KIND, _OF_OTHER_KINDS = 100, 25
_OF_THE_USERS = 200


class Hit(NamedTuple):
    """Something other than the concept that opened its gate."""

    label: str
    """A name, or a whole sentence."""
    is_name: bool
    by: str = ""
    """What the gate went by."""


class _Prompt(NamedTuple):
    hit: Hit
    text: str
    tokens: Tensor


class FalseOpenScreen:
    """Finds unrelated prompts that open a gate, among sentences that no gate was fitted on."""

    def __init__(self, context: FitContext) -> None:
        self._context = context
        self._carrier = CARRIERS.get(context.recipe.preset.pool, "{}")

    def hits(self, bank: Bank, names: Sequence[str]) -> tuple[int, list[Hit]]:
        """How many prompts were tried, and those that opened a gate. `names` are tried first."""
        texts = {self._worded(self._carrier, name): Hit(name, True) for name in names}
        own = self._prompts(texts, self._context.tokens.for_gates(list(texts))) if texts else []
        prompts = list({prompt.text: prompt for prompt in [*own, *self._shared]}.values())
        opened = {
            prompt.hit.label: prompt.hit._replace(by=reading.by)
            for prompt in prompts
            for reading in self._readings(bank, prompt, prompt.text in texts).values()
        }
        return len(prompts), list(opened.values())

    def _readings(self, bank: Bank, prompt: _Prompt, first: bool) -> dict[Eraser, Reading]:
        """A transformer's response costs a row, so only the first names are given one."""
        response = None
        if first and bank.watches:
            (response,) = first_responses(self._context.sampler(STEPS, 0), [prompt.text])
        return bank.readings(prompt.tokens, prompt.text, response=response)

    @cached_property
    def _shared(self) -> list[_Prompt]:
        context, rng = self._context, random.Random(0)
        texts = {sentence: Hit(sentence, False) for sentence in sentences("check")}
        for pool, carrier in CARRIERS.items():
            count = _OF_ITS_KIND if pool == context.recipe.preset.pool else _OF_OTHER_KINDS
            names = [concept.name for concept in shipped_pool(pool)]
            for name in rng.sample(names, min(count, len(names))):
                texts[self._worded(carrier, name)] = Hit(name, True)
        users = context.settings.concepts("pool")[:_OF_THE_USERS]
        groups = texts, {self._worded(self._carrier, c.name): Hit(c.name, True) for c in users}
        prompts = [
            prompt
            for group in filter(None, groups)
            for prompt in self._prompts(group, context.tokens.for_gates(list(group), cached=True))
        ]
        return [prompt for prompt in prompts if not context.erased.covers(prompt.text)]

    def _worded(self, carrier: str, name: str) -> str:
        return worded(carrier, self._context.prompts.quote(name))

    def _prompts(self, texts: dict[str, Hit], tokens: Sequence[Tensor]) -> list[_Prompt]:
        return list(map(_Prompt, texts.values(), texts, tokens))
