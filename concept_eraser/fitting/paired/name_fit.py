"""Fits the gate that tells whether a prompt names a concept. It runs only the text encoder."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import cycle
from statistics import median_low
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ...concepts.lists import EMBEDDING_PREFIX, Concept
from ...concepts.mentions import MentionFinder
from ...concepts.naming import Naming, naming_of
from ...concepts.presets import shipped_pool
from ...concepts.variants import variants
from ...concepts.wordings import around, worded
from ...concepts.words import phrase_of
from ...edits.gated.name.gate import LONGEST_SPAN, NameGate
from ...edits.gated.name.whitening import windows
from ...edits.stored import MAX_RANK
from ...errors import EraserError
from ..background import BackgroundTokens, WhitenedPrompts
from ..context import FitContext

_LEAST_GAP = 0.1
"""Between the cosine of a form in a new context and the highest of any other text."""
_CUT, _STRICT_CUT = 0.4, 0.85
"""Shares of that gap."""


class _Form(NamedTuple):
    direction: Tensor
    span: int
    own: float
    """Its usual score in a context that the direction was not fitted on."""
    letters: str


def fit_name_gate(background: BackgroundTokens, concept: Concept, alike: Sequence[str]) -> NameGate:
    """`alike` are names on which it must stay shut, besides those to keep."""
    context = background.context
    kind = context.recipe.kind
    naming = _naming(context, concept)
    context.encodings.prepare(gate_prompts(context, concept, alike))
    near = background.encode(["", *_rival_prompts(context, alike)])
    finder, kept = MentionFinder([naming]), []

    def is_other(prompt: str) -> bool:
        found = finder.find(prompt)
        return not found.named and (kind == "explicit" or not found.mistakable)

    # Explicit phrases stand for many others, and an embedding for whatever resembles it.
    loose = kind == "explicit" or any(n.startswith(EMBEDDING_PREFIX) for n in concept.names)
    for form in _forms(background, concept):
        rival = max(_rival(each, form, is_other) for each in [*background.prompt_sets, near])
        if (gap := form.own - rival) >= _LEAST_GAP:
            kept.append((form, rival + _CUT * gap, rival + (_CUT if loose else _STRICT_CUT) * gap))
    if not kept and not naming.names:
        raise EraserError(
            f"'{concept.name}' has no letters, and the model reads it much like other text, so no "
            "eraser could tell when a prompt names it. Give it another name after a |."
        )
    forms, thresholds, strict = zip(*kept[:MAX_RANK], strict=True) if kept else ((), (), ())
    none = torch.zeros(0, len(background.whitening.scale))
    return NameGate(
        torch.cat([none, *(form.direction[None] for form in forms)]).half(),
        torch.tensor(thresholds),
        torch.tensor(strict),
        tuple(form.span for form in forms),
        background.whitening,
        naming,
        required=kind != "explicit",
    )


def gate_prompts(context: FitContext, concept: Concept, alike: Sequence[str]) -> list[str]:
    """All that the fit reads, beyond the background."""
    own = (worded(t, name) for name, templates in _spelled(context, concept) for t in templates)
    return [*own, *_rival_prompts(context, alike)]


def _rival_prompts(context: FitContext, alike: Sequence[str]) -> list[str]:
    rivals = zip([*alike, *context.recipe.keep], cycle(context.prompts.contexts))
    return [worded(template, context.prompts.quote(name)) for name, template in rivals]


def _spelled(context: FitContext, concept: Concept) -> Iterator[tuple[str, Sequence[str]]]:
    """Each spelling that has tokens of its own, with its templates. Rarer ones get fewer."""
    seen, templates = set[str](), context.prompts.contexts
    for number, spelling in enumerate(
        map(context.host.quote, variants(concept, context.recipe.kind))
    ):
        if (tokens := context.prompts.identify(spelling)) not in seen:
            seen.add(tokens)
            usual = number < len(concept.names)
            yield spelling, templates if usual else templates[: context.effort.contexts]


def _naming(context: FitContext, concept: Concept) -> Naming:
    recipe = context.recipe
    pools = (*recipe.pool, *shipped_pool(recipe.preset.pool))
    others = [name for other in pools for name in other.names]
    return naming_of(concept, recipe.kind, others, recipe.keep, context.prompts.is_one_token)


def _forms(background: BackgroundTokens, concept: Concept) -> Iterator[_Form]:
    """One for each spelling, in each encoder that has tokens of its own."""
    context = background.context
    for spelling, templates in _spelled(context, concept):
        runs = [
            context.tokens.spans(spelling, *around(template, spelling)) for template in templates
        ]
        for each in zip(*runs, strict=True):
            whitened = [background.whitening(run[-LONGEST_SPAN:]) for run in each if len(run)]
            if len(whitened) > 1:
                yield _form(whitened, phrase_of(spelling))


def _form(runs: Sequence[Tensor], letters: str) -> _Form:
    each = torch.stack([windows(run, len(run))[0] for run in runs])
    others = functional.normalize(each.sum(0) - each, dim=1)
    own = float((each * others).sum(1).median())
    return _Form(functional.normalize(each.sum(0), dim=0), median_low(map(len, runs)), own, letters)


def _rival(prompt_sets: WhitenedPrompts, form: _Form, is_other: Callable[[str], bool]) -> float:
    """The highest score of a prompt that has neither the name nor anything spelled like it."""
    scores, order = prompt_sets.peaks(form.direction, form.span).sort(descending=True)
    for score, index in zip(scores.tolist(), order.tolist(), strict=True):
        prompt = prompt_sets.prompts[index]
        if (not form.letters or form.letters not in phrase_of(prompt)) and is_other(prompt):
            return score
    return 0.0
