"""Reads a prompt once for all of a bank's text gates, whatever their types."""

from __future__ import annotations

import weakref
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from torch import Tensor

from ...errors import EraserError
from ...models.precision import full_precision
from ...models.protocol import Site
from ...models.transcripts import Transcript, sample_of, transcript_of
from .eraser import Eraser
from .gate_type import GateReader, Readings, ResponseReader, strongest
from .meaning.response import ResponseRecorder
from .registry import gate_type_of

Evoked = tuple[frozenset[int], ...]
"""For each row of text, the numbers of the gates that it opens."""

MAX_PROMPT_LENGTH = 50_000
_ROWS_KEPT = 128
_LEAST_LEVEL = 4.0
"""Below this noise level, a response says more about the picture than about the prompt."""


class _Row:
    """What is known of one row of text."""

    def __init__(self, words: Transcript, opened: frozenset[int]) -> None:
        self.words, self.opened = words, opened
        self.responded, self.level = frozenset[int](), 0.0
        """The gates that its response opened, and the noise level at which that was read."""


class _Text(NamedTuple):
    source: Callable[[], Any]
    rows: tuple[_Row, ...]


class TextGates:
    """Some erasers' text gates, numbered by their places."""

    def __init__(self, erasers: Sequence[Eraser]) -> None:
        by_type: dict[Any, dict[int, Any]] = defaultdict(dict)
        for number, eraser in enumerate(erasers):
            by_type[gate_type_of(eraser).reader][number] = eraser.text_gate
        self._readers: list[GateReader] = [reader(gates) for reader, gates in by_type.items()]
        self._watchers = [r for r in self._readers if isinstance(r, ResponseReader) and r.watches]
        layers = next((eraser.architecture.layers for eraser in erasers if eraser.has_edit), {})
        self._recorder = ResponseRecorder(layers)
        self._recent: dict[tuple[int, Transcript], _Row] = {}
        self._last = _Text(lambda: None, ())

    @property
    def watches(self) -> bool:
        """Whether a gate needs the denoiser's response."""
        return bool(self._watchers)

    def read(
        self, text: Tensor, words: Transcript, least: float = 0.0, response: Tensor | None = None
    ) -> Readings:
        """The gates whose margin for [length, width] is above `least`. Words come first."""
        if len(words.text) > MAX_PROMPT_LENGTH:
            raise EraserError(
                f"The prompt has {len(words.text):,} characters, and erasers read at most "
                f"{MAX_PROMPT_LENGTH:,}. Shorten it."
            )
        with full_precision(text.detach()) as z:
            found = [p for r in self._readers for p in r.read(z.float(), words, least).items()]
        spelled = {number: reading for number, reading in found if reading.words}
        if response is not None:
            found += self._responded(response, words, least).items()
        return strongest(found) | spelled

    def evoked(self, text: Tensor, tokens: Tensor, site: Site) -> Evoked:
        """For [rows, length, width], whose words are looked up. It reads back from the device.

        A picture's first step decides by the response, and the steps after it follow.
        """
        if self._last.source() is not text:
            self._last = _Text(weakref.ref(text), tuple(map(self._row, text, sample_of(text))))
        rows, level = self._last.rows, site.noise_level
        if self.watches and any(level >= max(row.level, _LEAST_LEVEL) for row in rows):
            self._watch(rows, tokens, site)
        return tuple(r.opened | r.responded if level < r.level else r.opened for r in rows)

    def _watch(self, rows: Sequence[_Row], tokens: Tensor, site: Site) -> None:
        """The pictures of a batch that have one prompt are decided together, on their mean."""
        self._recorder(tokens, site)
        responses, self._recorder.responses = self._recorder.responses, []
        by_row = defaultdict(list)
        for row, response in zip(rows, responses, strict=False):
            by_row[row].append(response)
        for row, own in by_row.items():
            if site.noise_level >= row.level:
                opened = self._responded(sum(own[1:], own[0]) / len(own), row.words, 0.0)
                row.responded, row.level = frozenset(opened), site.noise_level

    def _responded(self, response: Tensor, words: Transcript, least: float) -> Readings:
        with full_precision(response) as r:
            each = [watcher.read_response(r, words, least) for watcher in self._watchers]
        return {number: reading for own in each for number, reading in own.items()}

    def _row(self, text: Tensor, sample: Tensor) -> _Row:
        """Every step of a picture brings the same rows again."""
        words = transcript_of(sample)
        key = hash(sample.numpy().tobytes()), words
        row = self._recent.pop(key, None) or _Row(words, frozenset(self.read(text, words)))
        self._recent = dict(list(self._recent.items())[1 - _ROWS_KEPT :]) | {key: row}
        return row
