"""What makes two fits the same fit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict

from ..concepts.lists import Concept, spellings
from ..models.fingerprint import digest
from .check import checker
from .context import FitContext
from .gloce import fitter as gloce
from .paired import fitter as paired


class FitKeys:
    """Makes each concept's cache key from the model, the method and the settings."""

    def __init__(self, context: FitContext, method: str, more: Sequence[object] = ()) -> None:
        """`more` is whatever else the method depends on."""
        host, recipe, settings = context.host, context.recipe, context.settings
        self._host = host
        named = [*recipe.keep, *recipe.mappings, *recipe.surrogates]
        tokens = [host.identify(text) for text in [*recipe.templates, *map(host.quote, named)]]
        fit = [asdict(recipe), tokens, method, gloce.VERSION, *more]
        if method != "gloce":  # A recipe holds GLoCE's defaults, and these methods have their own.
            typed = [settings.steps, settings.pictures]
            fit += [paired.VERSION, checker.VERSION, typed, settings.own_templates(recipe.preset)]
        model = asdict(context.fingerprint)
        besides_loras = model.pop("besides_loras")
        self._exact = digest([model, *fit])
        self._base = digest([model | {"patches": besides_loras}, *fit])

    def of(self, concept: Concept) -> tuple[str, str]:
        """Its key, and one that is the same whatever LoRAs are loaded."""
        spelled = (form for name in concept.names for form in spellings(name))
        tokens = [self._host.identify(self._host.quote(form)) for form in spelled]
        return digest([self._exact, tokens]), digest([self._base, tokens])
