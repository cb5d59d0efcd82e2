"""What makes two fits the same fit. Released files hold these keys, so their form is fixed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict

from ..concepts.lists import Concept, spellings
from ..files.header import SIEVE
from ..models.fingerprint import digest
from .check import checker
from .context import FitContext
from .method import Method


class FitKeys:
    """Makes each concept's cache key from the model, the method and the settings."""

    def __init__(self, context: FitContext, method: Method, identity: Sequence[object]) -> None:
        host, recipe = context.host, context.recipe
        self._host, self._descriptions = host, context.descriptions
        named = [*recipe.keep, *recipe.mappings, *recipe.surrogates]
        tokens = [host.identify(text) for text in [*recipe.templates, *map(host.quote, named)]]
        label = f"{method.name} {SIEVE}" if method.makes == SIEVE else method.name
        fit = [asdict(recipe), tokens, label, *identity]
        fit += [context.judge.model.identity] if context.judge else []
        model = asdict(context.fingerprint)
        besides_loras, _ = model.pop("besides_loras"), model.pop("text_patches")
        self._exact = digest([model, *fit])
        self._base = digest([model | {"patches": besides_loras}, *fit])

    def of(self, concept: Concept) -> tuple[str, str]:
        """Its key, and one that is the same whatever LoRAs are loaded."""
        spelled = [form for name in concept.names for form in spellings(name)]
        if described := self._descriptions.get(concept):
            spelled += ["", *described]
        tokens = [self._host.identify(self._host.quote(form)) for form in spelled]
        return digest([self._exact, tokens]), digest([self._base, tokens])


def beyond_recipe(context: FitContext) -> list[object]:
    """The end of the identity of a method with its own defaults, since a recipe has GLoCE's."""
    settings = context.settings
    typed = [settings.steps, settings.pictures]
    return [checker.VERSION, typed, settings.own_templates(context.recipe.preset)]
