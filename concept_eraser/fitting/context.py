"""What a list's concepts have in common: the names that the model knows, and prompts to use."""

from __future__ import annotations

import random
from bisect import bisect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from functools import cached_property, partial
from itertools import cycle, filterfalse
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

from ..concepts.lists import EMBEDDING_PREFIX, Concept, spellings
from ..concepts.neighbours import (
    ErasedNames,
    Neighbours,
    candidates,
    choose_neighbours,
    default_mappings,
    refuse_conflicts,
)
from ..concepts.presets import shipped_pool
from ..concepts.settings import Recipe, Settings, make_recipe
from ..concepts.wordings import (
    CARRIERS,
    MADE_UP,
    MORE_MADE_UP,
    Cast,
    lifelike,
    scenes,
    short_sentences,
    worded,
)
from ..edits.gated.name.whitening import every_nth
from ..files.library import Library
from ..files.shared import FOLDER, SharedCache, Tensors
from ..models.families import FAMILIES
from ..models.protocol import Host
from ..models.sampling import Sampler
from .gloce.statistics import not_finite
from .queries import sample_queries

VERSION = 1
"""Part of every shared entry's key: raise it when the same inputs would give another entry."""

_KNOWN = 0.6
"""A name counts as known if it moves the layers at least this share as far as the fourth."""
_FEWEST = 3
_SMALL_POOL = 24
_WEIGHTS = (0.7, 1.25)
_MOST_CUTS = 8
_PROBES = 32
_NAMES_AT_ONCE = 64
_GUESSES_AT_ONCE = 16
_GUESS_SIDE = 24
_TEMPLATE_TAIL = 8
"""A language model's template goes on for up to so many tokens after the prompt."""


class Survey:
    """Everything here is computed when it is first asked for, and kept in the shared cache."""

    def __init__(
        self,
        host: Host,
        recipe: Recipe,
        settings: Settings,
        erased: ErasedNames,
        library: Library,
        on_rows: Callable[[int], None],
    ) -> None:
        """`on_rows` is told of concepts' own rows, and of 0 during other work. It may raise."""
        self.host, self.recipe, self.settings, self.erased = host, recipe, settings, erased
        self.fingerprint, self.on_rows = host.fingerprint(), on_rows
        self.cache = SharedCache(library.home / FOLDER, asdict(self.fingerprint))
        self.own_rows = self.shared_rows = 0
        self._texts: dict[str, list[str]] = {}

    @classmethod
    def of(
        cls,
        host: Host,
        library: Library,
        erased: Sequence[Concept],
        kind: str,
        settings: Settings,
        size: tuple[int, int] | None,
        on_rows: Callable[[int], None],
    ) -> Survey:
        default_cfg = FAMILIES[host.architecture.family].cfg
        recipe, names = (
            make_recipe(kind, settings, size or host.native_size, default_cfg),
            ErasedNames(erased),
        )
        refuse_conflicts(recipe, names)
        return cls(host, recipe, settings, names, library, on_rows)

    def count(self, rows: int, shared: bool = False) -> None:
        if shared:
            self.shared_rows += rows
        else:
            self.own_rows += rows
        self.on_rows(0 if shared else rows)

    def sampler(self, steps: int, seed: int, shared: bool = False) -> Sampler:
        count = partial(self.count, shared=shared)
        sigmas = self.host.sigmas(self.settings.steps or steps)
        return Sampler(self.host, self.recipe.size, sigmas, self.recipe.cfg, seed, count)

    def quote(self, name: str) -> str:
        return self.host.quote(spellings(name)[0]) if name else ""

    def emphasised(self, phrase: str, weight: float) -> str:
        return phrase if weight == 1 else self.host.weighted(phrase, weight)

    def shared(self, what: object, texts: Sequence[str], compute: Callable[[], Tensors]) -> Tensors:
        """An entry that depends on these texts, and on the contents of any embedding in them."""
        learned = [self.host.identify(text) for text in texts if EMBEDDING_PREFIX in text]
        return self.cache.get([VERSION, what, texts, learned], compute)

    def tokens(self, prompts: Sequence[str], channels: int = 0) -> Tensors:
        """Each prompt's words, its end token, and a little of the padding, which is all alike.

        They follow one another in `tokens`, with at most so many `channels`, and have `lengths`.
        """
        host, kept = self.host, []
        declared = host.architecture.transformer
        for prompt in prompts:
            tokens, end = self._text_tokens(prompt), host.end_of(prompt)
            end += _TEMPLATE_TAIL if declared else 2
            parts = [tokens[:end], tokens[end:][5::32]]
            if declared and declared.second_text:
                parts.append(tokens[self._second_start(prompt) :][:end])
            kept.append(every_nth(torch.cat(parts), channels or tokens.shape[1]).bfloat16())
        return {"tokens": torch.cat(kept), "lengths": torch.tensor(list(map(len, kept)))}

    def shared_tokens(self, prompts: Sequence[str], channels: int = 0) -> Tensors:
        return self.shared(["tokens", channels], prompts, lambda: self.tokens(prompts, channels))

    def spans(self, phrase: str, before: str, after: str) -> list[Tensor]:
        """The phrase's tokens, in each encoder that has tokens of its own."""
        host, whole = self.host, before + phrase + after
        tokens, texts = self._text_tokens(whole), (before, before + phrase)
        places = [[host.end_of(text) for text in texts]]
        if second := [end for text in texts if (end := host.second_end_of(text)) is not None]:
            places.append([self._second_start(whole) + end for end in second])
        return [tokens[min(first, last - 1) : last] for first, last in places]

    def _text_tokens(self, prompt: str) -> Tensor:
        self.on_rows(0)
        return self.host.text_tokens(self.host.encode(prompt))

    def _second_start(self, prompt: str) -> int:
        chunk = self.host.architecture.transformer.second_text  # type: ignore[union-attr]
        return chunk * (1 + self.host.end_of(prompt) // chunk)

    def neighbours(self, concepts: Sequence[Concept], known: bool) -> list[Neighbours]:
        """With `known`, names that the model hardly responds to are passed over."""
        pool = self._peers if known else self._candidates

        def embed(name: str) -> Tensor:
            vector = self._pool_embeddings.get(name)
            return self._embed(name) if vector is None else vector

        return choose_neighbours(concepts, pool, self.recipe, embed)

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
        cast = {slot: list(map(self.quote, names)) for slot, names in self._cast.items()}
        if peers:
            rounds = max(1, len(cast["peer"]) // len(peers))
            cast["peer"] = [*cast["peer"], *[self.quote(name) for name in peers] * rounds]
        if weighted:
            cast = {
                slot: [*names, *names, *(self.host.weighted(n, w) for n in names for w in _WEIGHTS)]
                for slot, names in cast.items()
            }
        cast["text"] = self.texts("check" if checking else "fit")
        rng = random.Random(f"{purpose}/{self.recipe.seed}")
        if long:
            return self.introduced(lifelike(self.recipe.kind, cast, rng))
        own = rng.sample(self._own_templates, len(self._own_templates))
        return self.introduced(scenes(self.recipe.kind, cast, own, rng, checking))

    def straddling(self, name: str) -> Iterator[str]:
        """Templates in which the encoder's first chunk ends after each of the name's tokens."""
        host, rng = self.host, random.Random(0)
        if host.architecture.transformer:
            return
        room = len(self._text_tokens("")) - 1
        for cut in cycle(range(1, min(host.end_of(f"a {name}") - host.end_of("a"), _MOST_CUTS))):
            words = ", ".join(rng.choices(self.texts("fit"), k=room // 2)).split()[:room]
            count = bisect(range(room), room - cut, key=lambda n: host.end_of(" ".join(words[:n])))
            text = " ".join(words[: count - 1])
            yield f"{text} {'a ' * (room - cut - host.end_of(text))}{{}}, sharp focus"

    def texts(self, purpose: Literal["fit", "check"]) -> list[str]:
        """Shipped sentences to put a name in, none of which names anything that is being erased."""
        if purpose not in self._texts:
            left = filterfalse(self.erased.covers, short_sentences(purpose))
            self._texts[purpose] = list(left) or ["a picture"]
        return self._texts[purpose]

    def introduced(self, templates: Iterator[str]) -> Iterator[str]:
        """Two in three begin with the family's system prompt, as some users' prompts do."""
        declared = self.host.architecture.transformer
        preamble = declared.preamble if declared else ""
        return map(str.__add__, cycle([preamble, preamble, ""]), templates)

    def mappings(self, neighbours: Neighbours) -> tuple[str, ...]:
        return default_mappings(self.recipe, neighbours)

    def peers(self, count: int) -> list[str]:
        """Some names of the list's own kind that the model knows, none of which is being erased."""
        return random.Random(0).sample(self._peers, min(count, len(self._peers)))

    def company(self, count: int) -> list[str]:
        """Some names of every kind that the model knows, none of which is being erased."""
        names = sorted({name for names in self._cast.values() for name in names})
        return random.Random(0).sample(names, min(count, len(names)))

    @cached_property
    def made_up(self) -> Sequence[str]:
        """Made-up names, of people and things in turn.

        T5 and language models read meaning into a name's syllables, so they get the blandest.
        """
        if not self.host.architecture.transformer:
            return MADE_UP
        names = [*MADE_UP, *MORE_MADE_UP]
        texts = [worded(CARRIERS[pool], name) for name in names for pool in ("styles", "objects")]
        stored = self.shared(["effects", self.recipe.size], texts, lambda: self._effects(texts))
        effects = dict(zip(names, stored["effects"].view(-1, 2).amax(1).tolist(), strict=True))
        people, things = (sorted(names[first::2], key=effects.__getitem__) for first in (0, 1))
        return [name for pair in zip(people, things, strict=True) for name in pair][: len(MADE_UP)]

    @cached_property
    def _own_templates(self) -> list[str]:
        """A prompt that names the concept itself would still draw it with its slot emptied."""
        return list(map(self.erased.blanked, self.settings.own_templates(self.recipe.preset)))

    @cached_property
    def _candidates(self) -> list[str]:
        return candidates(self.recipe, self.erased)

    @cached_property
    def _whole_pool(self) -> list[Concept]:
        """The pool that the candidates came from, which does not depend on the list."""
        wanted = set(self._candidates)
        for pool in (self.recipe.pool, shipped_pool(self.recipe.preset.pool)):
            if wanted <= {concept.name for concept in pool}:
                return list(pool)
        return [Concept((name,)) for name in self._candidates]

    @cached_property
    def _pool_embeddings(self) -> dict[str, Tensor]:
        names = [concept.name for concept in self._whole_pool]
        stored = self.shared(
            "embeddings",
            [self.quote(name) for name in names],
            lambda: {"vectors": torch.stack([self._embed(name) for name in names])},
        )
        return dict(zip(names, stored["vectors"], strict=True))

    def _embed(self, name: str) -> Tensor:
        self.on_rows(0)
        return self.host.embed(self.quote(name))

    @cached_property
    def _peers(self) -> list[str]:
        return (
            self._known(self._whole_pool, CARRIERS.get(self.recipe.preset.pool, "{}"))
            or self._candidates
        )

    @cached_property
    def _cast(self) -> Cast:
        def of(pool: str) -> list[str]:
            if pool == self.recipe.preset.pool:
                return self._peers
            known = self._known(shipped_pool(pool), CARRIERS[pool])
            # A pool of the user's may mix kinds, and may be all that the model knows.
            own = self._peers if self.settings.pool or not known else []
            return known + own * max(1, len(known) // len(self._peers))

        slots = {"peer": self._peers, "thing": of("objects")}
        if self.recipe.kind != "style":
            slots["artist"] = of("styles")
        return slots

    def _known(self, pool: Sequence[Concept], carrier: str) -> list[str]:
        """The pool's names that are not being erased, less those that the model hardly knows."""
        names, gone = [concept.name for concept in pool], self.erased.among(pool)
        if len(names) <= _SMALL_POOL:
            return [name for name in names if name not in gone]
        texts = [worded(carrier, self.quote(name)) for name in names]
        stored = self.shared(["effects", self.recipe.size], texts, lambda: self._effects(texts))
        effects = dict(zip(names, stored["effects"].tolist(), strict=True))
        ranked = sorted(effects, key=lambda name: -effects[name])
        bar = _KNOWN * effects[ranked[_FEWEST]]
        left = [name for name in ranked if name not in gone]
        return sorted(n for rank, n in enumerate(left) if rank < _FEWEST or effects[n] >= bar)

    @torch.no_grad()
    def _effects(self, prompts: Sequence[str]) -> Tensors:
        """How far each prompt moves the layers' outputs from the median prompt's."""
        host, size = self.host, self.recipe.size
        sampler = replace(self.sampler(2, 0, shared=True), sigmas=host.sigmas(2), cfg=1.0)
        if host.architecture.transformer:
            return {"effects": _first_guesses(sampler, prompts)}
        queries = sample_queries(sampler, [""], _PROBES)
        parts = []
        for names in torch.arange(len(prompts)).tensor_split(-(-len(prompts) // _NAMES_AT_ONCE)):
            self.on_rows(0)
            encoded, moved = [host.encode(prompts[index]) for index in names], []
            with host.running(size, None) as denoiser:
                for layer, probes in queries.items():
                    out = denoiser.replay(layer, probes.expand(len(encoded), -1, -1), encoded)
                    out = out.float().cpu()
                    moved.append((out - out.median(0).values).square().mean((1, 2)))
            parts.append(torch.stack(moved))
        by_layer = torch.cat(parts, dim=1)
        shares = by_layer / by_layer.mean(1, keepdim=True).clamp_min(1e-12)
        return {"effects": shares.mean(0).sqrt()}


def _first_guesses(sampler: Sampler, prompts: Sequence[str]) -> Tensor:
    """For a model that has no layer to replay: how far each prompt moves its first prediction."""
    one_step = replace(sampler, sigmas=[sampler.sigmas[0], 0.0])
    guesses = []
    for start in range(0, len(prompts), _GUESSES_AT_ONCE):
        some = prompts[start : start + _GUESSES_AT_ONCE]
        clean = one_step.denoise(some, one_step.noise([0] * len(some)))
        guesses.append(functional.adaptive_avg_pool2d(clean, _GUESS_SIDE).flatten(1))
    moved = (out := torch.cat(guesses)) - out.median(0).values
    if not moved.isfinite().all():
        raise not_finite("its output")
    return moved.norm(dim=1)
