"""Describes any text by features that cost no denoiser row, and finds text with given features."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional

from ...edits.gated.meaning.gate import HeadProbe, attended
from ...edits.gated.name.whitening import every_nth
from ...models.batches import random_token, with_tokens
from ...models.protocol import Conditioning
from ..context import FitContext
from ..meaning import embedding_search
from ..meaning.embedding_search import TOKENS
from ..meaning.heads import taken
from ..meaning.responses import ModelResponses

_STEPS, _RIDGE = 40, 0.1


class TextSpace(ABC):
    """Features are 0 for the plainest prompt without a name."""

    def __init__(self, context: FitContext) -> None:
        self._context, self._shared = context, context.part(ModelResponses)
        self._blank = context.encodings.one(context.names.survey.carried(""))
        self._text = context.host.text_tokens(self._blank)
        self._packs = context.names.survey.packs.get(context.recipe.preset.pool)

    @abstractmethod
    def features(self, prompts: Sequence[Conditioning]) -> Tensor:
        """[prompts, features]."""

    @abstractmethod
    def words_along(self, direction: Tensor, count: int) -> list[str]:
        """Words of the vocabulary whose features may lie far this way."""

    @abstractmethod
    def embeddings(self, features: Tensor, seed: int) -> Tensor:
        """[N, TOKENS, width], each as near to its features as tokens of the usual length come."""

    def crowds(self) -> list[Conditioning]:
        """Prompts that between them name very many things."""
        return self._packed

    def known_names(self) -> list[str]:
        """Those of the pool that the model responds to most."""
        return list(self._context.names.survey.effects[self._context.recipe.preset.pool])

    def own_kind(self, features: Tensor) -> Tensor:
        """Less of what names of another kind have. Pictures of a thing also have styles."""
        others = self._other_kind
        return features - torch.linalg.solve(self._other_gram, others @ features.T).T @ others

    def names_along(self, direction: Tensor, count: int) -> list[str]:
        """As `words_along`, from the pool."""
        if not self._packs:
            return [concept.name for concept in self._context.recipe.pool]
        return self._packs.best(self._packed_features @ direction, count)

    def strangers(self, count: int, generator: torch.Generator) -> list[Conditioning]:
        """Prompts with a random token, which may evoke what no word that we know does."""
        tokens = (random_token(self._text, generator).expand(TOKENS, -1) for _ in range(count))
        return [with_tokens(self._blank, each) for each in tokens]

    @cached_property
    def _other_kind(self) -> Tensor:
        survey, own = self._context.names.survey, self._context.recipe.preset.pool
        pools = ((pool, names) for pool, names in survey.effects.items() if pool != own)
        prompts = [survey.carried(name, pool) for pool, names in pools for name in names]
        return self.features(self._context.encodings.of(prompts))

    @cached_property
    def _other_gram(self) -> Tensor:
        gram = self._other_kind @ self._other_kind.T
        return gram + (_RIDGE * gram.diagonal().mean() + 1e-20) * torch.eye(len(gram))

    @cached_property
    def _packed(self) -> list[Conditioning]:
        prompts = self._packs.prompts if self._packs else []
        self._context.encodings.prepare(shared=prompts)
        return self._context.encodings.of(prompts)

    @cached_property
    def _packed_features(self) -> Tensor:
        return self.features(self._packed)


class HeadSpace(TextSpace):
    """What a UNet's cross-attention heads take from the text."""

    def __init__(self, context: FitContext) -> None:
        super().__init__(context)
        self._heads = self._shared.model.heads
        self._origin = taken(self._heads, [self._text]).flatten()

    def features(self, prompts: Sequence[Conditioning]) -> Tensor:
        texts = list(map(self._context.host.text_tokens, prompts))
        return taken(self._heads, texts).flatten(1) - self._origin

    def crowds(self) -> list[Conditioning]:
        words = (self._blank | {"cond": t[None].float()} for t in self._shared.vocabulary.texts)
        return [*self._packed, *words]

    def words_along(self, direction: Tensor, count: int) -> list[str]:
        """By the packs that a word is in, and by what its own token would add to a prompt."""
        keys, vocabulary, one = self._heads.keys, self._shared.vocabulary, torch.ones(())
        values = (direction.view(len(keys), 1, -1) @ self._heads.values)[:, 0]
        tokens, usual = vocabulary.tokens, (attended(self._text, keys) * values).sum(1)
        attention = torch.sigmoid(tokens @ keys.T - (keys @ self._text.T).logsumexp(1))
        alone = vocabulary.best((attention * (tokens @ values.T - usual)).sum(1), count)
        packed = vocabulary.taken_by(HeadProbe(keys, values, one, 0 * one, one, one), count)
        return [word for pair in zip(alone, packed, strict=True) for word in pair]

    def embeddings(self, features: Tensor, seed: int) -> Tensor:
        changes = features.view(len(features), len(self._heads.keys), -1)
        texts = [self._text] * len(features)
        return embedding_search.nearest(self._heads, texts, changes, seed, _STEPS)[0]


class TokenSpace(TextSpace):
    """The sum of a text's tokens. A transformer has no part that reads the text by itself."""

    def __init__(self, context: FitContext) -> None:
        super().__init__(context)
        self._origin = self._text.sum(0)
        worded = context.names.survey.carried("") or context.names.survey.carried("", "objects")
        own = context.host.text_tokens(context.encodings.one(worded))[: context.host.end_of(worded)]
        self._usual, self._length = own.median(0).values, own.norm(dim=1).median()

    def features(self, prompts: Sequence[Conditioning]) -> Tensor:
        """Each has the length 1, since a sum grows with the number of words."""
        texts = map(self._context.host.text_tokens, prompts)
        sums = [text.sum(0) - (len(text) - len(self._text)) * self._usual for text in texts]
        return functional.normalize(torch.stack(sums) - self._origin, dim=1)

    def words_along(self, direction: Tensor, count: int) -> list[str]:
        tokens = (vocabulary := self._shared.vocabulary).tokens
        centred = functional.normalize(tokens - tokens.mean(0), dim=1)
        return vocabulary.best(centred @ every_nth(direction, tokens.shape[1]), 2 * count)

    def embeddings(self, features: Tensor, seed: int) -> Tensor:
        tokens = self._length * functional.normalize(features, dim=1)
        return tokens[:, None].repeat(1, TOKENS, 1)


def text_space(context: FitContext) -> TextSpace:
    return (TokenSpace if context.host.architecture.transformer else HeadSpace)(context)
