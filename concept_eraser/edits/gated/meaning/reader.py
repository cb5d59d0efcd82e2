"""Reads any number of meaning gates at once: by their names, their wordings and their probes."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from ....concepts.lists import EMBEDDING_PREFIX
from ....concepts.words import phrase_of
from ....models.transcripts import Transcript
from ..gate_type import MEANING, NAME, WORDING, Reading, Readings, margins, strongest
from ..name.reader import NameReader
from ..name.whitening import Whitening, every_nth
from .gate import HeadProbe, MeaningGate, ResponseProbe, SummaryProbe, attended, summaries

_HEADS_AT_ONCE = 2048
_LEARNED = re.compile(rf"{EMBEDDING_PREFIX}|<[^\s<>]+>")
"""How hosts, and diffusers by custom, write a learned embedding."""


class _Heads:
    """Probes that were fitted on one model share their keys, so each key attends only once."""

    def __init__(self, probes: Mapping[int, HeadProbe]) -> None:
        keys = torch.cat([probe.keys for probe in probes.values()])
        first: dict[bytes, int] = {}
        places = [first.setdefault(key.tobytes(), i) for i, key in enumerate(keys.numpy())]
        distinct, self._key_of = torch.tensor(places).unique(return_inverse=True)
        self._keys = keys[distinct].float()
        self._values = torch.cat([probe.values for probe in probes.values()])
        self._owner = torch.repeat_interleave(torch.tensor([len(p.keys) for p in probes.values()]))
        self._gain, self._offset, self.cuts, self.loose_cuts = (
            torch.stack([getattr(probe, name) for probe in probes.values()])
            for name in ("gain", "offset", "cut", "loose_cut")
        )
        self.numbers = list(probes)

    def scores(self, text: Tensor) -> Tensor:
        seen = attended(text, self._keys)
        parts = zip(*(t.split(_HEADS_AT_ONCE) for t in (self._key_of, self._values)), strict=True)
        taken = torch.cat([seen[keys].mul_(values).sum(1) for keys, values in parts])
        sums = torch.zeros_like(self._gain).index_add_(0, self._owner, taken)
        return self._gain * sums - self._offset


class _Summaries:
    """Probes that share a whitening and a centre, which is those fitted on one encoder."""

    def __init__(self, probes: Mapping[int, SummaryProbe], whitening: Whitening) -> None:
        self._whitening, self._probes = whitening, _stacked(probes)
        self.numbers = list(probes)

    def margins(self, text: Tensor) -> Tensor:
        centre, cuts = self._probes.centre[0], self._probes.cut
        chunks = self._whitening(every_nth(summaries(text), len(centre)) - centre)
        scores = torch.cat([chunks @ self._probes.direction.T, torch.zeros_like(cuts)[None]])
        return margins(scores.amax(0), cuts)


class MeaningReader:
    """Tells which of many meaning gates a prompt opens. Its probes stay on the CPU."""

    def __init__(self, gates: Mapping[int, MeaningGate]) -> None:
        self._gates = gates
        self._names = NameReader({number: gate.name for number, gate in gates.items()})
        self._responses = {n: gate.response for n, gate in gates.items() if gate.response}
        self.watches = bool(self._responses)

    def read(self, text: Tensor, words: Transcript, least: float) -> Readings:
        typed, on_cpu = f" {phrase_of(words.text)} ", text.cpu()
        found = list(self._names.read(text, words, least).items())
        if heads := self._heads:
            plain = words.whole and not _LEARNED.search(words.text)
            own = margins(heads.scores(on_cpu), heads.cuts if plain else heads.loose_cuts)
            found += self._probed(heads.numbers, own, typed, least)
        mistaken = self._names.mistaken(words)
        for group in self._summaries:
            each = self._probed(group.numbers, group.margins(on_cpu), typed, least)
            found += [(number, reading) for number, reading in each if number not in mistaken]
        worded = {
            number: Reading(1.0, WORDING, words=phrase)
            for number, gate in self._gates.items()
            for phrase in gate.wordings
            if f" {phrase} " in typed
        }
        return strongest(found) | worded | {n: own for n, own in found if own.by == NAME}

    def read_response(self, response: Tensor, words: Transcript, least: float) -> Readings:
        found = margins(self._response.score(response), self._response.cut)
        return dict(self._probed(list(self._responses), found, f" {phrase_of(words.text)} ", least))

    def _probed(
        self, numbers: list[int], found: Tensor, typed: str, least: float
    ) -> Iterator[tuple[int, Reading]]:
        for number, margin in zip(numbers, found.tolist(), strict=True):
            if margin > least and not any(f" {p} " in typed for p in self._gates[number].excused):
                yield number, Reading(margin, MEANING)

    @cached_property
    def _response(self) -> ResponseProbe:
        return _stacked(self._responses)

    @cached_property
    def _heads(self) -> _Heads | None:
        heads = {number: gate.heads for number, gate in self._gates.items() if gate.heads}
        return _Heads(heads) if heads else None

    @cached_property
    def _summaries(self) -> list[_Summaries]:
        groups: dict[bytes, dict[int, SummaryProbe]] = defaultdict(dict)
        for number, gate in self._gates.items():
            if gate.summary:
                shared = gate.name.whitening.identity() + gate.summary.centre.numpy().tobytes()
                groups[shared][number] = gate.summary
        return [_Summaries(own, self._gates[min(own)].name.whitening) for own in groups.values()]


def _stacked(probes: Mapping[int, Any]) -> Any:
    kind = type(next(iter(probes.values())))
    return kind(*map(torch.stack, zip(*probes.values(), strict=True)))
