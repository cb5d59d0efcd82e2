"""Reads a prompt once for all of a bank's text gates, whatever their types."""

from __future__ import annotations

import weakref
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from ...models.transcripts import Transcript, sample_of, transcript_of
from .eraser import Eraser
from .gate_type import GateReader, Readings
from .precision import full_precision
from .registry import gate_type_of

Evoked = tuple[frozenset[int], ...]
"""For each row of text, the numbers of the gates that it opens."""

_ROWS_KEPT = 16


class TextGates:
    """Some erasers' text gates, numbered by their places."""

    def __init__(self, erasers: Sequence[Eraser]) -> None:
        by_type: dict[Any, dict[int, Any]] = defaultdict(dict)
        for number, eraser in enumerate(erasers):
            by_type[gate_type_of(eraser).reader][number] = eraser.text_gate
        self._readers: list[GateReader] = [reader(gates) for reader, gates in by_type.items()]
        self._recent: dict[tuple[bytes, Transcript], frozenset[int]] = {}
        self._last: tuple[Callable[[], Any], Evoked] = (lambda: None, ())

    def read(self, text: Tensor, words: Transcript, least: float = 0.0) -> Readings:
        """The gates whose margin for [length, width] is above `least`."""
        with full_precision(text.detach()) as z:
            each = [reader.read(z.float(), words, least) for reader in self._readers]
        return {number: reading for own in each for number, reading in own.items()}

    def evoked(self, text: Tensor) -> Evoked:
        """For [rows, length, width], whose words are looked up. It reads back from the device."""
        known, evoked = self._last
        if known() is not text:
            evoked = tuple(map(self._remembered, text, sample_of(text)))
            self._last = weakref.ref(text), evoked
        return evoked

    def _remembered(self, text: Tensor, sample: Tensor) -> frozenset[int]:
        """Every step of a picture brings the same rows again."""
        words = transcript_of(sample)
        key = sample.numpy().tobytes(), words
        if (opened := self._recent.get(key)) is None:
            opened = frozenset(self.read(text, words))
            self._recent = dict(list(self._recent.items())[1 - _ROWS_KEPT :]) | {key: opened}
        return opened
