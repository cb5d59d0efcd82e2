"""The user's settings for a fit, and the recipe that they make with a preset."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from ..errors import EraserError
from .lists import Concept, parse_concepts
from .presets import Preset, preset_for, shipped_pool

MAX_PROMPTS = 200
MAX_PROMPT_LENGTH = 5_000
LIMITS = {"steps": 200, "cfg": 30, "fit_seed": 2**53, "tau1": 20, "eta": 20, "pictures": 200}
SIEVE_LIMITS = {
    "rank": 64,
    "layers": 1_000,
    "train_steps": 10_000,
    "learning_rate": 1,
    "negation_noise": 1_000,
    "dora_scale": math.inf,
}
SEARCH_SPACES = ALL, CROSS_ATTENTION, QUERY_AND_KEY = "all", "cross-attention", "query and key"
UNPROMPTED = IF_FOUND, ALWAYS, NEVER = "if found", "always", "never"


@dataclass(frozen=True)
class SieveSettings:
    """What only a sieve's fit reads. Blank or 0 means the preset's value."""

    unprompted: str = IF_FOUND
    rank: int = 0
    train_steps: int = 0
    learning_rate: float = 0.0
    layers: int = 0
    search_space: str = ""
    dora_scale: float = 0.0
    negation_noise: float = 0.0
    linearised: bool = True
    calibrate: bool = False

    def __post_init__(self) -> None:
        _require_within(self, SIEVE_LIMITS)
        for name, choices in ("search_space", SEARCH_SPACES), ("unprompted", UNPROMPTED):
            if (value := getattr(self, name)) and value not in choices:
                raise EraserError(f"The setting {name} is '{value}'. Give: {', '.join(choices)}.")

    def chosen(self) -> dict[str, Any]:
        """Those that differ from their defaults, as JSON can hold them."""
        own = asdict(self).items() - asdict(SieveSettings()).items()
        return {name: "infinite" if value == math.inf else value for name, value in sorted(own)}


def parse_dora_scale(text: str) -> float:
    """Blank is 0, the preset's."""
    word = text.strip().lower()
    try:
        return math.inf if word in ("infinite", "\N{INFINITY}") else float(word or 0)
    except ValueError:
        raise EraserError(f"dora_scale is '{text[:40]}'. Give a number, or infinite.") from None


def _require_within(settings: object, limits: Mapping[str, float]) -> None:
    for name, limit in limits.items():
        if not 0 <= (value := getattr(settings, name)) <= limit:
            most = f"to {limit:,}" if limit < math.inf else "or more"
            raise EraserError(f"The setting {name} is {value}. Give 0 {most}.")


@dataclass(frozen=True)
class Settings:
    """Choices as they were typed. Blank or 0 means the preset's value."""

    templates: str = ""
    pool: str = ""
    keep: str = ""
    replace_with: str = ""
    surrogate: str = ""
    example_prompts: str = ""
    steps: int = 0
    cfg: float = 0.0
    fit_seed: int = 0
    tau1: float = 0.0
    eta: float = 0.0
    pictures: int = 0
    edit_negative: bool = False
    refit: bool = False
    sieve: SieveSettings = field(default_factory=SieveSettings)

    def __post_init__(self) -> None:
        _require_within(self, LIMITS)
        for template in _lines(self.templates, "templates"):
            if "{}" not in template:
                raise EraserError(
                    f"The template '{template}' has no {{}} to show where the concept goes. Write "
                    "one, as in 'a painting by {}', or move the line to example_prompts."
                )
        _lines(self.example_prompts, "example_prompts")
        for name in ("pool", "keep", "replace_with", "surrogate"):
            self.concepts(name)

    def concepts(self, setting: str) -> tuple[Concept, ...]:
        return parse_concepts(getattr(self, setting), f"the setting {setting}")

    def chosen(self) -> dict[str, Any]:
        """The settings that shape an eraser and differ from their defaults."""
        return {
            n: value for n, value in asdict(self).items() if value and n not in ("refit", "sieve")
        }

    def own_templates(self, preset: Preset) -> list[str]:
        """The user's templates, and their example prompts with the concept worked in."""
        templates = _lines(self.templates, "templates")
        for prompt in _lines(self.example_prompts, "example_prompts"):
            worked_in = preset.example_template.replace("<prompt>", prompt.strip(", "))
            templates.append(prompt if "{}" in prompt else worked_in)
        return templates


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
    if not _lines(settings.templates, "templates"):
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


def _lines(text: str, setting: str) -> list[str]:
    lines = [line.strip() for line in text.lstrip("\ufeff").splitlines()]
    lines = [line for line in lines if line and not line.startswith("#")]
    if len(lines) > MAX_PROMPTS or any(len(line) > MAX_PROMPT_LENGTH for line in lines):
        raise EraserError(
            f"The setting {setting} takes at most {MAX_PROMPTS} lines of "
            f"{MAX_PROMPT_LENGTH:,} characters. Shorten it."
        )
    return lines
