"""Finds what erasers really block, among the shipped names and the encoder's vocabulary."""

from __future__ import annotations

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from ...concepts.presets import PRESETS, shipped_pool
from ...concepts.wordings import CARRIERS, worded
from ...concepts.words import COMMA, phrase_of
from ...edits.gated.eraser import Eraser
from ...edits.gated.meaning.gate import MeaningGate
from ...edits.gated.name.gate import NameGate
from ...edits.gated.words import WordsGate
from ...files.library import Library
from ...progress import Progress, ProgressMeter, no_progress
from ..encodings import Encodings
from ..meaning.vocabulary import Vocabulary
from ..model_cache import ModelCache
from ..pools import quoted
from ..rows import RowCounter
from ..tokens import TextTokens
from .explainer import Explainer, Hit

_LEADS = 12


@dataclass(frozen=True)
class Scanned:
    """What one eraser or sieve was found to block."""

    concept: str
    """What its file says that it erases."""
    as_claimed: bool | None
    """Whether that name opens it. None if it reads no text, so that only a check can tell."""
    blocks: tuple[Hit, ...] = ()
    """The other names and words that open it, the widest margin first."""


def scan(explainer: Explainer, library: Library, progress: Progress = no_progress) -> list[Scanned]:
    """The library's cache keeps the encodings, so later scans on a model are quick."""
    erasers = [member.eraser for member in explainer.bank.members]
    gated = [eraser for eraser in erasers if eraser.text_gate]
    meter, scanned = ProgressMeter(progress, len(gated)), []
    if gated:
        scanner = _Scanner(explainer, library, meter)
        for eraser in gated:
            scanned.append(scanner.scanned(eraser))
            meter.advance()
    unread = [eraser.concept for eraser in erasers if not eraser.text_gate]
    unread += [sieve.concept for sieve in explainer.sieves]
    return [*scanned, *(Scanned(concept.name, None) for concept in unread)]


class _Scanner:
    """Stored tokens give leads, and each lead is then read as a prompt of its own."""

    def __init__(self, explainer: Explainer, library: Library, meter: ProgressMeter) -> None:
        self._explainer, self._meter, host = explainer, meter, explainer.host
        cache = ModelCache(host, host.fingerprint(), library)
        encodings = Encodings(host, cache, RowCounter(meter.advance))
        tokens, self._vocabulary = TextTokens(host, encodings), Vocabulary(host, encodings)
        named = {
            worded(carrier, quoted(host, concept.name)): concept.name
            for pool, carrier in CARRIERS.items()
            for concept in shipped_pool(pool)
        }
        self._opened: dict[Eraser, list[tuple[str, str]]] = defaultdict(list)
        self._nearest: dict[Eraser, list[tuple[float, str, str]]] = defaultdict(list)
        texts, bank = tokens.for_gates(list(named), cached=True), explainer.bank
        for (prompt, name), text in zip(named.items(), texts, strict=True):
            meter.advance(0)
            for eraser, own in bank.readings(
                text, prompt, -math.inf if bank.watches else 0
            ).items():
                if own.margin > 0:
                    self._opened[eraser].append((prompt, name))
                else:  # A transformer's response may yet open it.
                    heapq.heappush(nearest := self._nearest[eraser], (own.margin, prompt, name))
                    if len(nearest) > _LEADS:
                        heapq.heappop(nearest)

    def scanned(self, eraser: Eraser) -> Scanned:
        explainer, concept = self._explainer, eraser.concept
        pool = PRESETS[eraser.kind].pool if eraser.kind in PRESETS else ""

        def carried(name: str) -> tuple[str, str]:
            return worded(CARRIERS.get(pool, "{}"), quoted(explainer.host, name)), name

        def hit(prompt: str, name: str) -> Hit | None:
            self._meter.advance(0)
            own = explainer.readings(prompt).get(eraser)
            opens = own and own.margin > 0
            return Hit(concept.name, name, round(own.margin, 3), own.by) if own and opens else None

        leads = [*self._opened[eraser], *(near[1:] for near in self._nearest[eraser])]
        leads += map(carried, self._words(eraser))
        claimed = hit(*carried(eraser.prompted.name)) is not None
        own = set(map(_words_of, concept.names))
        others = {_words_of(name): (prompt, name) for prompt, name in reversed(leads)}
        found = (hit(*lead) for words, lead in others.items() if words not in own)
        blocks = sorted(filter(None, found), key=lambda one: (-one.margin, one.words))
        return Scanned(concept.name, claimed, tuple(blocks))

    def _words(self, eraser: Eraser) -> Iterator[str]:
        """Whatever the gate itself spells, and the vocabulary's words that come nearest to it."""
        gate = eraser.text_gate
        if isinstance(gate, MeaningGate):
            yield from gate.wordings
            if gate.heads:
                yield from self._vocabulary.taken_by(gate.heads, _LEADS)
            gate = gate.name
        if isinstance(gate, (NameGate, WordsGate)):
            yield from gate.naming.names
        if eraser.has_edit:
            yield from self._vocabulary.like(gate, _LEADS)


def _words_of(name: str) -> frozenset[str]:
    """The same for a name with its surname first."""
    return frozenset(phrase_of(name).split()) - {COMMA}
