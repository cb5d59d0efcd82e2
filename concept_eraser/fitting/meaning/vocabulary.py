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
from ..encodings import Encodings
from ..tokens import TextTokens

MOST_WORDS = 16_384
_WHOLE = re.compile(r"([A-Za-z]{3,})</w>|[\N{LOWER ONE EIGHTH BLOCK}\u0120]([A-Za-z]{3,})")
"""How CLIP marks a word's end, and how T5 and language models mark its start."""
_IN_A_CHUNK, _IN_A_LONG_TEXT = 74, 200
_ENDING = re.compile(r"(?<=\w{3})(?:i?es|s|i?ed|ing|ly)$")
_OPENING = "a"


def whole_words(pieces: Mapping[str, int]) -> list[str]:
    """The commonest come first, but inflections last. Without a tokenizer, the shipped words."""
    found = filter(None, map(_WHOLE.fullmatch, sorted(pieces, key=pieces.__getitem__)))
    words = [match[1] or match[2] for match in found]
    words = words or [word for line in lines("words") for word in line.split()]
    commonest: dict[str, str] = {}
    for word in words:
        commonest.setdefault(word.lower(), word)
    # Most that have three letters are only the beginnings or ends of words.
    words = [w for key, w in commonest.items() if len(w) > 3 or is_ordinary(key)][:MOST_WORDS]

    def is_inflected(word: str) -> bool:
        stem = _ENDING.sub("", word.lower())
        return stem != word.lower() and any(stem + end in commonest for end in ("", "e", "y"))

    return sorted(words, key=is_inflected)


class Vocabulary:
    """Words are encoded many to a prompt, once for a model, so what it finds are only leads."""

    def __init__(self, host: Host, encodings: Encodings, count: int = MOST_WORDS) -> None:
        self._host, self._text = host, TextTokens(host, encodings)
        self.words = whole_words(host.vocabulary())[:count]
        self._stored = encodings.cache.get("words", self.words, self._encoded)

    @property
    def tokens(self) -> Tensor:
        """Each word's own. On a transformer they may have only some of their channels."""
        return self._stored["tokens"].float()

    @property
    def texts(self) -> Sequence[Tensor]:
        """The prompts that the words were read in. Only a UNet's are kept."""
        return self._stored["texts"].split(self._stored["lengths"].tolist())

    def taken_by(self, probe: HeadProbe, count: int) -> list[str]:
        """Those whose prompts both score highest. Each word is in two, in different company.

        A word's own token will not do, since some encoders move its meaning to other places.
        """
        scores = torch.stack([probe.score(text.float()) for text in self.texts])
        return self.best(scores[self._stored["prompts"]].amin(1), count)

    def like(self, gate: NameGate | LinearGate, count: int) -> list[str]:
        """Those whose tokens are most like any form of the name."""
        tokens, directions = self.tokens, gate.directions.float()
        if not len(directions):
            return []
        if isinstance(gate, NameGate):
            tokens = gate.whitening(tokens)
        else:
            origin, directions = (
                whitening.every_nth(each, tokens.shape[1]) for each in (gate.origin, directions)
            )
            tokens = functional.normalize(tokens - origin, dim=1)
        return self.best((tokens @ directions.T).amax(1), count)

    def best(self, scores: Tensor, count: int) -> list[str]:
        return [self.words[i] for i in scores.topk(min(count, len(scores))).indices.tolist()]

    def _encoded(self) -> Tensors:
        declared, every = self._host.architecture.transformer, range(len(self.words))
        size = _IN_A_LONG_TEXT if declared and not declared.second_text else _IN_A_CHUNK
        orders = [every] if declared else [every, random.Random(0).sample(every, len(every))]
        own, texts, prompts = [], list[Tensor](), torch.zeros(len(every), 2, dtype=torch.long)
        for side, order in enumerate(orders):
            for numbers, text, places in self._read([order[n : n + size] for n in every[::size]]):
                channels = whitening.MOST_CHANNELS if declared else text.shape[1]
                own += [whitening.every_nth(text[places], channels).bfloat16()] * (side == 0)
                prompts[list(numbers), side] = len(texts)
                texts += [] if declared else [text.bfloat16()]
        if declared:
            return {"tokens": torch.cat(own)}
        whole = {"texts": torch.cat(texts), "lengths": torch.tensor(list(map(len, texts)))}
        return {"tokens": torch.cat(own), "prompts": prompts, **whole}

    def _read(self, packs: list[Sequence[int]]) -> Iterator[tuple[Sequence[int], Tensor, Tensor]]:
        """Each with its text and its words' last places. One that would be cut short is halved."""
        end_of, halves = self._host.end_of, list[Sequence[int]]()
        spelled = [[_OPENING, *(self.words[number] for number in pack)] for pack in packs]
        start, texts = end_of(_OPENING), self._text.each(list(map(" ".join, spelled)))
        for pack, words, text in zip(packs, spelled, texts, strict=True):
            ends = list(range(start, start + len(words)))
            if end_of(" ".join(words)) != ends[-1]:  # Some are in several pieces after all.
                ends = [end_of(" ".join(words[: n + 1])) for n in range(len(ends))]
            if len(pack) > 1 and (ends[-1] > len(text) or any(a >= b for a, b in pairwise(ends))):
                halves += pack[: len(pack) // 2], pack[len(pack) // 2 :]
            else:
                yield pack, text, torch.tensor(ends[1:]).clamp(1, len(text)) - 1
        if halves:
            yield from self._read(halves)
