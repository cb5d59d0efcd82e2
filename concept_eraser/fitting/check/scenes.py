"""The prompts of a check, and what the unedited model gives for them without a concept."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import cycle, islice
from typing import NamedTuple

from torch import Tensor

from ...concepts.lists import Concept
from ...concepts.wordings import forms, worded
from ...files.shared import Tensors
from ...models.sampling import Sampler
from ..context import FitContext
from .presence import finite
from .scoring import LEVELS, log_errors

VERSION = 3
"""Part of the cache keys: raise it when the same eraser could get another verdict."""

_WEIGHTS = (1.0, 1.0, 1.3, 1.0, 0.8, 1.0, 1.0)
_IDLE_WORDS = ", an image"
_CHANCE = 15.0
"""A margin is large from this many times that of words which say nothing."""


class Plain(NamedTuple):
    """What the unedited model gives for the scenes without a concept in them."""

    chance: float
    """A margin below this may be due to wording alone."""
    rests: Tensor
    error: float


class Scenes:
    """Templates that no fit uses. Each is drawn with the concept, and judged under its rivals."""

    def __init__(
        self, context: FitContext, sampler: Sampler, purpose: str, order: Sequence[int]
    ) -> None:
        """`order` picks from the purpose's templates. The `sampler`'s rows count as shared."""
        self._context, self._sampler, self._purpose, self._order = context, sampler, purpose, order
        self._memory: dict[object, Tensors] = {}

    def __len__(self) -> int:
        return len(self._order)

    @cached_property
    def templates(self) -> list[str]:
        every = list(islice(self._context.prompts.scenes(self._purpose, checking=True), len(self)))
        return [every[number] for number in self._order]

    @cached_property
    def made_up(self) -> list[str]:
        """Each with a made-up name."""
        return list(map(worded, self.templates, cycle(self._context.names.made_up)))

    def names(self, concept: Concept) -> list[str]:
        """One for each scene. Few are tags or plurals, for which a model may draw nothing."""
        spelled, count = forms(concept, self._context.recipe.kind), len(concept.names)
        usual, rare = cycle(spelled[:count]), cycle(spelled[count:] or spelled)
        names = (next(rare if index % 4 == 3 else usual) for index in range(len(self)))
        return list(map(self._context.host.quote, names))

    def drawn(self, concept: Concept) -> list[str]:
        names = map(self._context.prompts.emphasised, self.names(concept), cycle(_WEIGHTS))
        return list(map(worded, self.templates, names))

    def judged(self, concept: Concept, alike: str, mapping: str | None) -> list[list[str]]:
        """The rivals of each scene, in the order of `presence`. A mapping of None is no rival."""
        quote = self._context.prompts.quote
        return [
            [
                worded(template, name),
                made_up if mapping is None else worded(template, quote(mapping)),
                made_up,
                worded(template, quote(alike)),
                quote(mapping or ""),
            ]
            for template, made_up, name in zip(
                self.templates, self.made_up, self.names(concept), strict=True
            )
        ]

    @cached_property
    def plain_prompts(self) -> list[list[str]]:
        """Any picture denoises best under its own prompt, so idle words have a margin too."""
        neutral = self._context.prompts.quote(self._context.recipe.preset.mapping or "")
        prompts = [worded(template, neutral) for template in self.templates]
        return [[prompt, prompt + _IDLE_WORDS, neutral] for prompt in prompts]

    @property
    def plain_rows(self) -> int:
        """What `plain` still costs."""
        if self._context.cache.has(*self._entry(self.plain_prompts)):
            return 0
        return len(self) * (self._sampler.rows(1) + 3 * len(LEVELS))

    @cached_property
    def plain(self) -> Plain:
        errors = self.reference(self.plain_prompts, pictures=False)["errors"]
        idle, rests = (errors[:, 1:] - errors[:, :1]).T
        chance = _CHANCE * float(idle.abs().quantile(0.5))
        return Plain(max(chance, 1e-6), rests, float(errors.amin(1).mean()))

    def reference(self, rows: Sequence[Sequence[str]], pictures: bool) -> Tensors:
        """The unedited model's picture for each row's first prompt, judged under them all."""
        what, texts = self._entry(rows)

        def compute() -> Tensors:
            self._context.encodings.prepare(texts)
            latents = self._sampler.sample([row[0] for row in rows])
            errors = finite(log_errors(self._sampler, latents, rows))
            return {"errors": errors, **({"latents": latents} if pictures else {})}

        if self._context.recipe.preset.shows_pictures or not pictures:
            return self._context.cache.get(what, texts, compute)
        if texts not in self._memory:
            self._memory[texts] = compute()
        return self._memory[texts]

    def _entry(self, rows: Sequence[Sequence[str]]) -> tuple[object, tuple[str, ...]]:
        sampler = self._sampler
        what = ["check", VERSION, sampler.size, sampler.sigmas, sampler.cfg, sampler.seed]
        return what, tuple(prompt for row in rows for prompt in row)
