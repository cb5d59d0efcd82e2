"""Writes the prompts that fits and checks use."""

from __future__ import annotations

import random
from bisect import bisect
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import cycle, filterfalse
from typing import Literal

from ..concepts.neighbours import ErasedNames
from ..concepts.recipe import Recipe
from ..concepts.settings import Settings
from ..concepts.wordings import lifelike, scenes, short_sentences
from ..models.protocol import Host
from .names import NameRanker, quoted
from .tokens import TextTokens

_WEIGHTS = (0.7, 1.25)
_MOST_CUTS = 8


class PromptWriter:
    """Makes templates with a {} for the concept, in the host's syntax and free of erased names."""

    def __init__(
        self,
        host: Host,
        recipe: Recipe,
        settings: Settings,
        erased: ErasedNames,
        names: NameRanker,
        tokens: TextTokens,
    ) -> None:
        self._host, self._recipe, self._settings = host, recipe, settings
        self._erased, self._names, self._tokens = erased, names, tokens
        self._texts: dict[str, list[str]] = {}

    def quote(self, name: str) -> str:
        return quoted(self._host, name)

    def emphasised(self, phrase: str, weight: float) -> str:
        return phrase if weight == 1 else self._host.weighted(phrase, weight)

    def scenes(
        self,
        purpose: str,
        peers: Sequence[str] = (),
        checking: bool = False,
        weighted: bool = False,
        long: bool = False,
    ) -> Iterator[str]:
        """Templates in the company of other names, half of whose peers are those given.

        With `weighted`, half of the other names have a prompt weight. `long` ones are like users'.
        """
        cast = {slot: list(map(self.quote, names)) for slot, names in self._names.cast.items()}
        if peers:
            rounds = max(1, len(cast["peer"]) // len(peers))
            cast["peer"] = [*cast["peer"], *[self.quote(name) for name in peers] * rounds]
        if weighted:
            cast = {
                slot: [
                    *names,
                    *names,
                    *(self._host.weighted(n, w) for n in names for w in _WEIGHTS),
                ]
                for slot, names in cast.items()
            }
        cast["text"] = self.texts("check" if checking else "fit")
        rng = random.Random(f"{purpose}/{self._recipe.seed}")
        if long:
            return self.introduced(lifelike(self._recipe.kind, cast, rng))
        own = rng.sample(self._own_templates, len(self._own_templates))
        return self.introduced(scenes(self._recipe.kind, cast, own, rng, checking))

    def straddling(self, name: str) -> Iterator[str]:
        """Templates in which the encoder's first chunk ends after each of the name's tokens."""
        host, rng = self._host, random.Random(0)
        if host.architecture.transformer:
            return
        room = len(self._tokens.whole("")) - 1
        for cut in cycle(range(1, min(host.end_of(f"a {name}") - host.end_of("a"), _MOST_CUTS))):
            words = ", ".join(rng.choices(self.texts("fit"), k=room // 2)).split()[:room]
            count = bisect(range(room), room - cut, key=lambda n: host.end_of(" ".join(words[:n])))
            text = " ".join(words[: count - 1])
            yield f"{text} {'a ' * (room - cut - host.end_of(text))}{{}}, sharp focus"

    def texts(self, purpose: Literal["fit", "check"]) -> list[str]:
        """Shipped sentences to put a name in, none of which names anything that is being erased."""
        if purpose not in self._texts:
            left = filterfalse(self._erased.covers, short_sentences(purpose))
            self._texts[purpose] = list(left) or ["a picture"]
        return self._texts[purpose]

    def introduced(self, templates: Iterator[str]) -> Iterator[str]:
        """Two in three begin with the family's system prompt, as some users' prompts do."""
        declared = self._host.architecture.transformer
        preamble = declared.preamble if declared else ""
        return map(str.__add__, cycle([preamble, preamble, ""]), templates)

    @cached_property
    def _own_templates(self) -> list[str]:
        """A prompt that names the concept itself would still draw it with its slot emptied."""
        return list(map(self._erased.blanked, self._settings.own_templates(self._recipe.preset)))
