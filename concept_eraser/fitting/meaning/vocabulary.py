"""The tokens of the words that a text encoder has whole, to look for a concept among."""

from __future__ import annotations

import random
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import functional

from ...concepts.lexicon import is_ordinary, lines
from ...edits.gated.linear.gate import LinearGate
from ...edits.gated.meaning.gate import HeadProbe
from ...edits.gated.name import whitening
from ...edits.gated.name.gate import NameGate
from ...files.shared import Tensors
from ...models.protocol import Host
from ..model_cache import ModelCache
from ..tokens import TextTokens

MOST_WORDS = 16_384
_WHOLE = re.compile(r"([^\W\d_]{3,})</w>|[\N{LOWER ONE EIGHTH BLOCK}\u0120]([A-Za-z]{3,})")
"""How CLIP marks a word's end, and how T5 and language models mark its start."""
_IN_A_CHUNK, _IN_A_LONG_TEXT = 56, 200
_OPENING = "a"


def whole_words(pieces: Mapping[str, int]) -> list[str]:
    """The commonest come first, as they do in a tokenizer. Without one, the shipped words."""
    found = filter(None, map(_WHOLE.fullmatch, sorted(pieces, key=pieces.__getitem__)))
    words = [match[1] or match[2] for match in found]
    words = words or [word for line in lines("words") for word in line.split()]
    commonest: dict[str, str] = {}
    for word in words:
        commonest.setdefault(word.lower(), word)
    # Most that have three letters are only the beginnings or ends of words.
    return [w for key, w in commonest.items() if len(w) > 3 or is_ordinary(key)][:MOST_WORDS]


class Vocabulary:
    """Words are encoded many to a prompt, once for a model, so what it finds are only leads."""

    def __init__(self, host: Host, cache: ModelCache, tokens: TextTokens) -> None:
        self._host, self._text = host, tokens
        self.words = whole_words(host.vocabulary())
        self._stored = cache.get("words", self.words, self._encoded)

    def taken_by(self, probe: HeadProbe, count: int) -> list[str]:
        """Those whose prompts both score highest. Each word is in two, in different company.

        A word's own token will not do, since some encoders move its meaning to other places.
        """
        texts = self._stored["texts"].split(self._stored["lengths"].tolist())
        scores = torch.stack([probe.score(text.float()) for text in texts])
        return self._best(scores[self._stored["prompts"]].amin(1), count)

    def like(self, gate: NameGate | LinearGate, count: int) -> list[str]:
        """Those whose tokens are most like any form of the name."""
        tokens, directions = self._stored["tokens"].float(), gate.directions.float()
        if not len(directions):
            return []
        if isinstance(gate, NameGate):
            tokens = gate.whitening(tokens)
        else:
            origin, directions = (
                whitening.every_nth(each, tokens.shape[1]) for each in (gate.origin, directions)
            )
            tokens = functional.normalize(tokens - origin, dim=1)
        return self._best((tokens @ directions.T).amax(1), count)

    def _best(self, scores: Tensor, count: int) -> list[str]:
        return [self.words[i] for i in scores.topk(min(count, len(scores))).indices.tolist()]

    def _encoded(self) -> Tensors:
        declared, every = self._host.architecture.transformer, range(len(self.words))
        size = _IN_A_LONG_TEXT if declared and not declared.second_text else _IN_A_CHUNK
        orders = [every] if declared else [every, random.Random(0).sample(every, len(every))]
        own, texts, prompts = [], list[Tensor](), torch.zeros(len(every), 2, dtype=torch.long)
        for side, order in enumerate(orders):
            packs = (order[first : first + size] for first in every[::size])
            for numbers, text, places in (part for pack in packs for part in self._read(pack)):
                channels = whitening.MOST_CHANNELS if declared else text.shape[1]
                own += [whitening.every_nth(text[places], channels).bfloat16()] * (side == 0)
                prompts[list(numbers), side] = len(texts)
                texts += [] if declared else [text.bfloat16()]
        if declared:
            return {"tokens": torch.cat(own)}
        whole = {"texts": torch.cat(texts), "lengths": torch.tensor(list(map(len, texts)))}
        return {"tokens": torch.cat(own), "prompts": prompts, **whole}

    def _read(self, numbers: Sequence[int]) -> Iterator[tuple[Sequence[int], Tensor, Tensor]]:
        """With their text and each one's last place. A pack that would be cut short is halved."""
        words, end_of = [self.words[number] for number in numbers], self._host.end_of
        start, text = end_of(_OPENING), self._text.whole(prompt := " ".join([_OPENING, *words]))
        ends = list(range(start, start + len(words) + 1))
        if end_of(prompt) != ends[-1]:  # Some are in several pieces after all.
            ends = [end_of(" ".join([_OPENING, *words[:n]])) for n in range(len(ends))]
        if len(words) > 1 and (ends[-1] > len(text) or any(a >= b for a, b in pairwise(ends))):
            yield from self._read(numbers[: len(words) // 2])
            yield from self._read(numbers[len(words) // 2 :])
        else:
            yield numbers, text, torch.tensor(ends[1:]).clamp(1, len(text)) - 1
