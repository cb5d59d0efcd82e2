"""Reads any number of name gates at once: a prompt's words first, and then its tokens."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from ....concepts.lists import EMBEDDING_PREFIX
from ....concepts.mentions import MentionFinder
from ....models.transcripts import Transcript, sample_of, transcript_of
from ..gate_type import Evoked
from .gate import NameGate
from .whitening import Whitening, windows

_ROWS_KEPT = 16


class _Forms(NamedTuple):
    """The forms of the gates that share a whitening, which is those fitted on one encoder."""

    whitening: Whitening
    directions: dict[int, Tensor]
    """By span. The other fields follow this order."""
    thresholds: Tensor  # [2, forms]: usual and strict
    owners: Tensor  # [forms]

    @classmethod
    def of(cls, gates: Mapping[int, NameGate], device: torch.device) -> _Forms:
        spans = torch.tensor([span for gate in gates.values() for span in gate.spans])
        owners = torch.tensor([number for number, gate in gates.items() for _ in gate.spans])
        directions = torch.cat([gate.directions for gate in gates.values()])
        cuts = [torch.stack([gate.thresholds, gate.strict_thresholds]) for gate in gates.values()]
        order, whitening = spans.argsort(stable=True), next(iter(gates.values())).whitening
        return cls(
            Whitening(*(part.to(device, torch.float32) for part in whitening)),
            {n: directions[spans == n].to(device, torch.float32) for n in spans.unique().tolist()},
            torch.cat(cuts, dim=1)[:, order],
            owners[order],
        )

    def opened(self, text: Tensor, strict: bool) -> list[int]:
        tokens = self.whitening(text)
        peaks = [(windows(tokens, n) @ each.T).amax(0) for n, each in self.directions.items()]
        return self.owners[torch.cat(peaks).cpu() > self.thresholds[int(strict)]].tolist()


class NameReader:
    """Tells which of many name gates a prompt opens."""

    def __init__(self, gates: Mapping[int, NameGate]) -> None:
        self._gates, self._numbers = gates, list(gates)
        self._recent: dict[tuple[bytes, Transcript], frozenset[int]] = {}
        groups: dict[bytes, dict[int, NameGate]] = defaultdict(dict)
        for number, gate in gates.items():
            if gate.spans:
                groups[gate.whitening.identity()][number] = gate
        self._forms = cache(lambda device: [_Forms.of(each, device) for each in groups.values()])

    @cached_property
    def _finder(self) -> MentionFinder:
        return MentionFinder([gate.naming for gate in self._gates.values()])

    def evoked(self, text: Tensor, words: Sequence[Transcript]) -> Evoked:
        """The open gates of each row of [rows, length, C]. It reads back from the device."""
        samples = sample_of(text)
        rows = zip(text, samples, words or map(transcript_of, samples), strict=True)
        return tuple(self._remembered(*row) for row in rows)

    def _remembered(self, text: Tensor, sample: Tensor, words: Transcript) -> frozenset[int]:
        """Every step of a picture brings the same rows again."""
        key = sample.numpy().tobytes(), words
        if (opened := self._recent.get(key)) is None:
            opened = self._read(text, words)
            self._recent = dict(list(self._recent.items())[1 - _ROWS_KEPT :]) | {key: opened}
        return opened

    def _read(self, text: Tensor, words: Transcript) -> frozenset[int]:
        named, mistakable = (
            {self._numbers[i] for i in own} for own in self._finder.find(words.text)
        )
        # A learned embedding may stand for anything, whatever it is called.
        strict = words.whole and EMBEDDING_PREFIX not in words.text
        alike = {
            number for forms in self._forms(text.device) for number in forms.opened(text, strict)
        }
        # An explicit phrase stands for every wording like it.
        mistaken = {number for number in mistakable if strict and self._gates[number].required}
        return frozenset(named | (alike - mistaken))
