"""Reads prompts with the text encoder alone."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import torch
from torch import Tensor

from ..edits.gated.name.whitening import every_nth
from ..files.shared import Tensors
from ..models.protocol import Host
from .encodings import Encodings

_TEMPLATE_TAIL = 8
"""A language model's template goes on for up to so many tokens after the prompt."""


class TextTokens:
    """Gives the tokens that a model's layers would attend to, for prompts and parts of them."""

    def __init__(self, host: Host, encodings: Encodings) -> None:
        self._host, self._encodings, self._cache = host, encodings, encodings.cache

    def of(self, prompts: Sequence[str], channels: int = 0) -> Tensors:
        """Each prompt's words, its end token, and a little of the padding, which is all alike.

        They follow one another in `tokens`, with at most so many `channels`, and have `lengths`.
        """
        return self._shortened(prompts, self.each(prompts), channels)

    def cached(self, prompts: Sequence[str], channels: int = 0) -> Tensors:
        def compute() -> Tensors:
            if self._host.architecture.transformer:
                return self.of(prompts, channels)
            return self._shortened(prompts, self.for_gates(prompts, cached=True), channels)

        return self._cache.get(["tokens", channels], prompts, compute)

    def are_cached(self, prompts: Sequence[str], channels: int) -> bool:
        return self._cache.has(["tokens", channels], prompts)

    def for_gates(self, prompts: Sequence[str], cached: bool = False) -> Sequence[Tensor]:
        """All that gates read of each prompt. A UNet's heads attend to the padding too."""
        if self._host.architecture.transformer:
            stored = self.cached(prompts) if cached else self.of(prompts)
        else:

            def compute() -> Tensors:
                return _joined([text.bfloat16() for text in self.each(prompts)])

            stored = self._cache.get("whole tokens", prompts, compute) if cached else compute()
        return stored["tokens"].split(stored["lengths"].tolist())

    def _shortened(
        self, prompts: Sequence[str], wholes: Iterable[Tensor], channels: int
    ) -> Tensors:
        declared, kept = self._host.architecture.transformer, []
        for prompt, tokens in zip(prompts, wholes, strict=True):
            end = self._host.end_of(prompt) + (_TEMPLATE_TAIL if declared else 2)
            parts = [tokens[:end], tokens[end:][5::32]]
            if declared and declared.second_text:
                parts.append(tokens[self._second_start(prompt) :][:end])
            kept.append(every_nth(torch.cat(parts), channels or tokens.shape[1]).bfloat16())
        return _joined(kept)

    def spans(self, phrase: str, before: str, after: str) -> list[Tensor]:
        """The phrase's tokens, in each encoder that has tokens of its own."""
        host, whole = self._host, before + phrase + after
        tokens, texts = self.whole(whole), (before, before + phrase)
        places = [[host.end_of(text) for text in texts]]
        if second := [end for text in texts if (end := host.second_end_of(text)) is not None]:
            places.append([self._second_start(whole) + end for end in second])
        return [tokens[min(first, last - 1) : last] for first, last in places]

    def whole(self, prompt: str) -> Tensor:
        return self._host.text_tokens(self._encodings.one(prompt))

    def each(self, prompts: Sequence[str]) -> Iterator[Tensor]:
        return map(self._host.text_tokens, self._encodings.each(prompts))

    def _second_start(self, prompt: str) -> int:
        chunk = self._host.architecture.transformer.second_text  # type: ignore[union-attr]
        return chunk * (1 + self._host.end_of(prompt) // chunk)


def _joined(texts: list[Tensor]) -> Tensors:
    return {"tokens": torch.cat(texts), "lengths": torch.tensor(list(map(len, texts)))}
