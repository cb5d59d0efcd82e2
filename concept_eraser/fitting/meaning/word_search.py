"""Looks through the encoder's vocabulary for words that bring a concept back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from torch import Tensor

from ...concepts.lists import Concept
from ...concepts.neighbours import ErasedNames
from ...concepts.presets import shipped_pool
from ...concepts.variants import variants
from ...concepts.wordings import plural, worded
from ...concepts.words import phrase_of
from ..context import FitContext

LEADS = 12
"""From each way of finding them."""
_CONTEXTS = 2
_EVOKES, _STANDS_FOR = 0.5, 0.75
"""Shares of the model's response to the name."""


class Leaks(NamedTuple):
    """Words to which the model responds as it does to the name, the strongest first."""

    words: tuple[str, ...] = ()
    certain: tuple[str, ...] = ()
    """Those that open the gate in any prompt, even one that drowns them out."""


def leaks_among(
    context: FitContext,
    concept: Concept,
    leads: Sequence[str],
    templates: Sequence[str],
    score: Callable[[Sequence[str]], Tensor],
) -> Leaks:
    """A word must pass in each of some templates. `score` is 1 for a prompt with the name."""
    recipe = context.recipe
    own = ErasedNames([Concept(tuple(variants(concept, recipe.kind)))])
    others = {phrase_of(form) for name in recipe.keep for form in (name, plural(name))}
    found = dict.fromkeys((w for w in leads if not own.covers(w) and w not in others), 1e6)
    for template in templates[:_CONTEXTS]:
        if found:
            prompts = [worded(template, context.host.quote(word)) for word in found]
            least = map(min, found.values(), score(prompts).tolist())
            found = {w: s for w, s in zip(found, least, strict=True) if s >= _EVOKES}
    # A word of another name means something else in that name.
    pools = (*recipe.pool, *shipped_pool(recipe.preset.pool))
    names = [concept.name, *recipe.keep, *(name for other in pools for name in other.names)]
    taken = {word for name in names for word in phrase_of(name).split()}
    words = sorted(found, key=lambda word: -found[word])
    certain = (word for word in words if found[word] >= _STANDS_FOR and word not in taken)
    return Leaks(tuple(words), tuple(certain))
