"""SigLIP behind the modules of CLIP's text model, for both hosts."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import torch
from torch import Tensor, nn

from . import siglip

_REMEMBERED = 2048
"""Chunks, of 200 kB each in fp32."""

Words = tuple[int, ...]


class TextModel(nn.Module):
    """Encodings are remembered, so changes to the weights would go unseen.

    `encoder.layers` compute nothing. A pre-hook on one sees that layer's input in CLIP's places
    and may change it, as a sieve's fit does. Such encodings are not remembered.
    """

    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        network = siglip.network(dtype)
        self.embeddings, self.final_layer_norm = network.embeddings, network.final_layer_norm
        self.blocks = network.encoder.layers
        self.encoder: Any = nn.Module()
        self.encoder.layers = nn.ModuleList(nn.Identity() for _ in self.blocks)
        self._memo: OrderedDict[tuple[Words, int], Tensor] = OrderedDict()
        self.train(False)

    @torch.no_grad()
    def forward(self, chunks: Sequence[Sequence[int]], depth: int) -> Tensor:
        """The states after so many layers and before the last norm, [chunks, 77, 768].

        The start token has the empty prompt's first state, so it is constant, as CLIP's is.
        """
        words = [tuple(takewhile(lambda token: token != siglip.END, c[1:-1])) for c in chunks]
        if any(tap._forward_pre_hooks for tap in self.encoder.layers):
            states = self._tapped(words, depth)
        else:
            states = [self._remembered(each, depth) for each in words]
        return self._laid_out(words, states, depth).to(self.final_layer_norm.weight)

    def _laid_out(self, words: Sequence[Words], states: Sequence[Tensor], depth: int) -> Tensor:
        start = self._remembered((), depth)[0, 0]
        pairs = zip(words, states, strict=True)
        return torch.stack([siglip.spread(x.flatten(0, 1), len(w), start.to(x)) for w, x in pairs])

    def _remembered(self, words: Words, depth: int) -> Tensor:
        """Chunks run one at a time, so that their rounding does not depend on their company."""
        if (words, depth) not in self._memo:
            x = self._embedded(words)
            for block in self.blocks[:depth]:
                x = block(x, None)
            self._memo[words, depth] = x.cpu()
            if len(self._memo) > _REMEMBERED:
                self._memo.popitem(last=False)
        self._memo.move_to_end((words, depth))
        return self._memo[words, depth]

    def _tapped(self, words: Sequence[Words], depth: int) -> list[Tensor]:
        states = [self._embedded(each) for each in words]
        for block, tap in zip(self.blocks[:depth], self.encoder.layers, strict=False):
            seen = self._laid_out(words, states, depth)
            for own, x, change in zip(words, states, tap(seen.clone()) - seen, strict=True):
                x.flatten(0, 1).index_add_(0, siglip.sources(len(own)).to(x.device), change[1:])
            states = [block(x, None) for x in states]
        return states

    def _embedded(self, words: Words) -> Tensor:
        device = self.final_layer_norm.weight.device
        return self.embeddings(torch.tensor(siglip.windows(words), device=device))
