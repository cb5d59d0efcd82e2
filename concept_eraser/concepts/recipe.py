"""The user's settings with a preset's defaults filled in."""

from __future__ import annotations

from dataclasses import dataclass, replace

from .lists import Concept
from .presets import GLOCE_MAPPINGS, GLOCE_SURROGATES, Preset, preset_for, shipped_pool
from .settings import Settings


@dataclass(frozen=True)
class Recipe:
    """Everything that decides a fit, apart from the model and the concept."""

    kind: str
    preset: Preset
    """With the user's numbers in place of the published ones."""
    templates: tuple[str, ...]
    pool: tuple[Concept, ...]
    keep: tuple[str, ...]
    mappings: tuple[str, ...]
    """Empty where they come from the pool."""
    surrogates: tuple[str, ...]
    cfg: float
    seed: int
    size: tuple[int, int]
    """Height and width of the latent."""
    edit_negative: bool


def make_recipe(kind: str, settings: Settings, size: tuple[int, int], default_cfg: float) -> Recipe:
    preset = preset_for(kind)
    templates = settings.own_templates(preset)
    if not settings.prompts("templates"):
        templates.insert(0, preset.template)

    def names(setting: str, default: str | None = None) -> tuple[str, ...]:
        given = tuple(name for concept in settings.concepts(setting) for name in concept.names)
        return given or ((default,) if default else ())

    return Recipe(
        kind=kind,
        preset=replace(
            preset,
            steps=settings.steps or preset.steps,
            tau1=float(settings.tau1 or preset.tau1),
            eta=float(settings.eta or preset.eta),
            pictures=settings.pictures or max(preset.pictures, len(templates)),
        ),
        templates=tuple(templates),
        pool=settings.concepts("pool") or shipped_pool(preset.pool),
        keep=names("keep"),
        mappings=names("replace_with", preset.mapping),
        surrogates=names("surrogate", preset.surrogate),
        cfg=float(settings.cfg or default_cfg),
        seed=settings.fit_seed,
        size=size,
        edit_negative=settings.edit_negative,
    )


def with_gloce_prompts(recipe: Recipe, settings: Settings) -> Recipe:
    """With the prompts of GLoCE's code, wherever the user gave none."""
    if recipe.kind in GLOCE_SURROGATES and not settings.concepts("surrogate"):
        recipe = replace(recipe, surrogates=(GLOCE_SURROGATES[recipe.kind],))
    if recipe.kind in GLOCE_MAPPINGS and not settings.concepts("replace_with"):
        recipe = replace(recipe, mappings=(GLOCE_MAPPINGS[recipe.kind],))
    return recipe
