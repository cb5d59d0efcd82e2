"""Writes the prompts that fits and checks use."""

from __future__ import annotations

import random
import re
from bisect import bisect
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import cycle
from typing import Literal

from ..concepts.neighbours import ErasedNames
from ..concepts.presets import preset_for
from ..concepts.recipe import Recipe
from ..concepts.settings import Settings
from ..concepts.wordings import contexts, lifelike, scenes, short_sentences
from ..models.protocol import Host
from .names import NameRanker
from .pools import quoted
from .tokens import TextTokens

_WEIGHTS = (0.7, 1.25)
_REMEMBERED = 256
_GENERAL = {"artist": preset_for("style").surrogate, "thing": "object"}
_WORD_MARKS = re.compile(r"^[^!-~]|</w>$")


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
        self.identify = lru_cache(_REMEMBERED)(host.identify)
        self._texts: dict[str, list[str]] = {}
        self._straddling: dict[int, str] = {}

    def quote(self, name: str) -> str:
        return quoted(self._host, name)

    def is_one_token(self, word: str) -> bool:
        """Most words are ruled out by the tokenizer's list, without running it."""
        if self._pieces and word.isascii() and word.lower() not in self._pieces:
            return False
        return self._host.end_of(f"a {word}") == self._host.end_of("a") + 1

    def emphasised(self, phrase: str, weight: float) -> str:
        return phrase if weight == 1 else self._host.weighted(phrase, weight)

    def scenes(
        self,
        purpose: str,
        peers: Sequence[str] = (),
        checking: bool = False,
        weighted: bool = False,
        long: bool = False,
        varied: bool = False,
    ) -> Iterator[str]:
        """Templates in the company of other names, half of whose peers are those given.

        With `weighted`, half of the other names have a prompt weight. `long` ones are like users'.
        In `varied` ones, half of the artists and things are left for the model to choose.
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
        for slot, term in _GENERAL.items() if varied else ():
            cast |= {slot: [*cast[slot], *[term] * len(cast[slot])]} if slot in cast else {}
        cast["text"] = self.texts("check" if checking else "fit")
        rng = random.Random(f"{purpose}/{self._recipe.seed}")
        if long:
            return self.introduced(lifelike(self._recipe.kind, cast, rng))
        own = rng.sample(self._own_templates, len(self._own_templates))
        return self.introduced(scenes(self._recipe.kind, cast, own, rng, checking))

    def straddling(self, name: str, count: int) -> list[str]:
        """Up to so many templates, in which the encoder's first chunk ends within the name."""
        host = self._host
        tokens = 0 if host.architecture.transformer else host.end_of(f"a {name}") - host.end_of("a")
        cuts = [1 + number % (tokens - 1) for number in range(count)] if tokens > 1 else []
        for cut in {*cuts} - self._straddling.keys():
            room = len(self._tokens.whole("")) - 1
            words = ", ".join(random.Random(cut).choices(self.texts("fit"), k=room // 2)).split()
            text = " ".join(words[: self._words_within(words[:room], room - cut)])
            filler = "a " * (room - cut - host.end_of(text))
            self._straddling[cut] = f"{text} {filler}{{}}, sharp focus"
        return [self._straddling[cut] for cut in cuts]

    def _words_within(self, words: Sequence[str], place: int) -> int:
        counts = range(len(words))
        return bisect(counts, place, key=lambda n: self._host.end_of(" ".join(words[:n]))) - 1

    def texts(self, purpose: Literal["fit", "check"]) -> list[str]:
        """Shipped sentences to put a name in, none of which names anything that is being erased."""
        if purpose not in self._texts:
            every = short_sentences(purpose)
            gone = set(filter(self._erased.covers, every))
            others = cycle([text for text in every if text not in gone] or ["a picture"])
            self._texts[purpose] = [next(others) if text in gone else text for text in every]
        return self._texts[purpose]

    def introduced(self, templates: Iterator[str]) -> Iterator[str]:
        """Two in three begin with the family's system prompt, as some users' prompts do."""
        declared = self._host.architecture.transformer
        preamble = declared.preamble if declared else ""
        return map(str.__add__, cycle([preamble, preamble, ""]), templates)

    @cached_property
    def contexts(self) -> list[str]:
        """The few templates that gates are fitted on."""
        return list(self.introduced(iter(contexts(self._recipe.kind, self.texts("fit")))))

    @cached_property
    def _pieces(self) -> set[str]:
        return {_WORD_MARKS.sub("", piece).lower() for piece in self._host.vocabulary()}

    @cached_property
    def _own_templates(self) -> list[str]:
        """A prompt that names the concept itself would still draw it with its slot emptied."""
        return list(map(self._erased.blanked, self._settings.own_templates(self._recipe.preset)))
