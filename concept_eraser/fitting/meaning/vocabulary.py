"""The tokens of the words that a text encoder has whole, to look for a concept among."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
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
    words = [(match[1] or match[2]).lower() for match in found]
    words = words or [word for line in lines("words") for word in line.split()]
    # Most that have three letters are only the beginnings or ends of words.
    return list(dict.fromkeys(w for w in words if len(w) > 3 or is_ordinary(w)))[:MOST_WORDS]


class Vocabulary:
    """Words are encoded many to a prompt, once for a model, so each one's token is only a lead."""

    def __init__(self, host: Host, cache: ModelCache, tokens: TextTokens) -> None:
        self._host, self._text = host, tokens
        self.words = whole_words(host.vocabulary())
        self._tokens = cache.get("vocabulary", self.words, self._encoded)["tokens"]

    def taken_by(self, probe: HeadProbe, text: Tensor, count: int) -> list[str]:
        """Those that would most raise the probe's score if they were added to this text."""
        keys, values = probe.keys.float(), probe.values.float()
        logits, tokens = keys @ text.T, self._tokens.float()
        before = (logits.softmax(1) * (values @ text.T)).sum(1)
        shares = torch.sigmoid(tokens @ keys.T - logits.logsumexp(1))
        return self._best((shares * (tokens @ values.T - before)).sum(1), count)

    def like(self, gate: NameGate | LinearGate, count: int) -> list[str]:
        """Those whose tokens are most like any form of the name."""
        tokens, directions = self._tokens.float(), gate.directions.float()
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
        declared = self._host.architecture.transformer
        size = _IN_A_LONG_TEXT if declared and not declared.second_text else _IN_A_CHUNK
        packs = (self.words[first : first + size] for first in range(0, len(self.words), size))
        return {"tokens": torch.cat(list(map(self._of, packs)))}

    def _of(self, words: Sequence[str]) -> Tensor:
        """Each word's last token. A pack that the encoder would cut short is halved."""
        end_of, prompt = self._host.end_of, " ".join([_OPENING, *words])
        start, tokens = end_of(_OPENING), self._text.whole(prompt)
        ends = list(range(start, start + len(words) + 1))
        if end_of(prompt) != ends[-1]:  # Some are in several pieces after all.
            ends = [end_of(" ".join([_OPENING, *words[:n]])) for n in range(len(ends))]
        if len(words) > 1 and (ends[-1] > len(tokens) or any(a >= b for a, b in pairwise(ends))):
            return torch.cat(
                [self._of(words[: len(words) // 2]), self._of(words[len(words) // 2 :])]
            )
        own = tokens[torch.tensor(ends[1:]).clamp(1, len(tokens)) - 1]
        wide = self._host.architecture.transformer
        return (whitening.every_nth(own, whitening.MOST_CHANNELS) if wide else own).bfloat16()
