"""Reads any number of name gates at once: a prompt's words first, and then its tokens."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from ....concepts.lists import EMBEDDING_PREFIX
from ....concepts.mentions import MentionFinder, Mentions
from ....models.transcripts import Transcript
from ..gate_type import LIKENESS, NAME, Reading, Readings, margins, strongest
from .gate import NameGate
from .whitening import Whitening, windows


class _Forms(NamedTuple):
    """The forms of the gates that share a whitening, which is those fitted on one encoder."""

    whitening: Whitening
    directions: dict[int, Tensor]
    """By span. The other fields follow this order."""
    thresholds: Tensor  # [2, forms]: usual and strict
    owners: Tensor  # [forms]
    spans: Tensor  # [forms]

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
            spans[order],
        )

    def read(self, text: Tensor, strict: bool, least: float) -> Iterator[tuple[int, Reading]]:
        tokens = self.whitening(text)
        each = [(windows(tokens, n) @ forms.T).max(0) for n, forms in self.directions.items()]
        peaks, places = (torch.cat(parts).cpu() for parts in zip(*each, strict=True))
        found = margins(peaks, self.thresholds[int(strict)])
        kept = (part[found > least].tolist() for part in (self.owners, found, places, self.spans))
        for owner, margin, place, span in zip(*kept, strict=True):
            yield owner, Reading(margin, LIKENESS, range(place, place + span))


class NameReader:
    """Tells which of many name gates a prompt opens."""

    def __init__(self, gates: Mapping[int, NameGate]) -> None:
        self._gates, self._numbers = gates, list(gates)
        groups: dict[bytes, dict[int, NameGate]] = defaultdict(dict)
        for number, gate in gates.items():
            if gate.spans:
                groups[gate.whitening.identity()][number] = gate
        self._forms = cache(lambda device: [_Forms.of(each, device) for each in groups.values()])

    @cached_property
    def _find(self) -> Callable[[str], Mentions]:
        return lru_cache(1)(MentionFinder([gate.naming for gate in self._gates.values()]).find)

    def mistaken(self, words: Transcript) -> set[int]:
        """The gates whose name the prompt only seems to have, so that the encoder may be misled."""
        places = self._find(words.text).mistakable if _says_it_all(words) else ()
        # An explicit phrase stands for every wording like it.
        return {n for n in map(self._numbers.__getitem__, places) if self._gates[n].required}

    def read(self, text: Tensor, words: Transcript, least: float) -> Readings:
        found, strict, mistaken = self._find(words.text), _says_it_all(words), self.mistaken(words)
        alike = strongest(
            (number, reading)
            for forms in self._forms(text.device)
            for number, reading in forms.read(text, strict, least)
            if number not in mistaken
        )
        spelled = found.spelled.items()
        return alike | {self._numbers[i]: Reading(1.0, NAME, words=own) for i, own in spelled}


def _says_it_all(words: Transcript) -> bool:
    """A learned embedding may stand for anything, whatever it is called."""
    return words.whole and EMBEDDING_PREFIX not in words.text
