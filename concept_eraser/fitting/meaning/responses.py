"""What the meaning gates of one list share: the model's responses to all other text."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import cycle
from typing import Any

import torch
from torch import Tensor

from ...concepts.lists import Concept
from ...concepts.wordings import forms, worded
from ...edits.gated.meaning.gate import HeadProbe, ResponseProbe
from ..background import background_prompts
from ..context import FitContext
from . import embedding_search
from .first_step import STEPS, FirstResponses, first_responses
from .heads import HeadResponses
from .vocabulary import Vocabulary

_MOST_NAMES = 400


class ModelResponses:
    """Each part is computed when it is first needed, and cached for the model."""

    def __init__(self, context: FitContext) -> None:
        self._context, self.templates = context, context.prompts.contexts
        self.blank = [worded(template, "") for template in self.templates]
        self._packs = context.names.survey.packs.get(context.recipe.preset.pool)
        self.kind = FirstResponses if context.host.architecture.transformer else HeadResponses

    @cached_property
    def model(self) -> Any:
        """`HeadResponses` or `FirstResponses`, which answer to the same calls."""
        return self.kind(self._context, background_prompts(self._context))

    @cached_property
    def vocabulary(self) -> Vocabulary:
        context = self._context
        return Vocabulary(context.host, context.encodings, context.effort.words)

    @cached_property
    def unnamed(self) -> Tensor:
        """The response to each template without a name."""
        self._context.encodings.prepare(shared=self.blank)
        responses: Tensor = self.model.of(self.blank)
        return responses

    @cached_property
    def _packed_tokens(self) -> Sequence[Tensor]:
        return self._context.tokens.for_gates(self._packs.prompts, True) if self._packs else ()

    @cached_property
    def shortlist(self) -> list[str]:
        """On a transformer each name costs a row, so only these are tried, once for a model."""
        survey = self._context.names.survey
        return list(survey.effects[self._context.recipe.preset.pool])[:_MOST_NAMES]

    @cached_property
    def _shortlists_responses(self) -> Tensor:
        context, sampler = self._context, self._context.sampler(STEPS, 0, shared=True)
        prompts = [worded(self.templates[0], context.prompts.quote(n)) for n in self.shortlist]
        what = ["named responses", sampler.size, sampler.sigmas[0]]
        stored = context.cache.get(
            what, prompts, lambda: {"all": first_responses(sampler, prompts)}
        )
        return stored["all"]

    @cached_property
    def blank_tokens(self) -> Sequence[Tensor]:
        self._context.encodings.prepare(shared=self.blank)
        return self._context.tokens.for_gates(self.blank)

    def pool_names(self, probe: HeadProbe | ResponseProbe) -> list[str]:
        """The names of the list's own pool, from the one that a probe scores highest."""
        if isinstance(probe, ResponseProbe):
            order = probe.score(self._shortlists_responses).argsort(descending=True, stable=True)
            return [self.shortlist[number] for number in order.tolist()]
        if not self._packs:
            return []
        scores = torch.stack([probe.score(text.float()) for text in self._packed_tokens])
        return self._packs.best(scores, len(self._packs.names))

    def named(self, concept: Concept) -> tuple[list[str], list[int]]:
        """Prompts with every name and every template, and the number of each one's template."""
        names = forms(concept, self._context.recipe.kind)[: len(concept.names)]
        order = [n % len(self.templates) for n in range(max(len(names), len(self.templates)))]
        quoted = cycle(map(self._context.host.quote, names))
        return [worded(self.templates[n], next(quoted)) for n in order], order

    @torch.no_grad()
    def embeddings(self, concept: Concept, seed: int = 0) -> Tensor:
        """Some that bring it back, for a text's last places. Only a UNet's can be searched for."""
        if self._context.host.architecture.transformer:
            return torch.empty(0)
        named, order = self.named(concept)
        changes, blank = self.model.of(named) - self.unnamed[order], self.blank_tokens
        return embedding_search.search(self.model.heads, [blank[n] for n in order], changes, seed)
