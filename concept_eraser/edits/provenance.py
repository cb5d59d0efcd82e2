"""What gated erasers and sieves have in common."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..errors import EraserError
from ..models.families import Architecture


@dataclass(frozen=True)
class Provenance:
    """How an eraser or a sieve was made. It has no effect on pictures."""

    key: str = ""
    """Equal for two fits of the same concept, model and settings."""
    checkpoint: str = ""
    created: str = ""
    settings: Mapping[str, Any] = field(default_factory=dict)
    size: tuple[int, ...] = ()
    anchors: tuple[str, ...] = ()
    mappings: tuple[str, ...] = ()
    rows: int = 0
    coverage: float | None = None
    """The share of tokens whose gate was open, on a new picture of the concept."""
    verdict: str = "unchecked"
    figures: Mapping[str, float] = field(default_factory=dict)
    """What the check measured."""
    tried: tuple[str, ...] = ()
    """The fits that `auto` checked, each with its verdict."""
    final: bool = True
    """False while `auto` has retries to make."""
    base_key: str = ""
    """As `key`, but equal whatever LoRAs and patches are applied."""
    also_hit: tuple[str, ...] = ()
    """Other names and prompts whose pictures the check found it to change."""
    leaks: tuple[str, ...] = ()
    """Other words that the fit found to bring the concept back, and closed."""
    embeddings: int = 0
    """How many embeddings it found that do so, and closed."""
    details: Mapping[str, str] = field(default_factory=dict)
    """What the other columns of its list said, by their headings."""
    pictures: int = 0
    """How many pictures it was fitted from. With any, its concept's name is only a label."""
    words: tuple[str, ...] = ()
    """Those under which the model was found to draw what those pictures share."""


def require_architecture(own: Architecture, model: Architecture, source: str, name: str) -> None:
    if own == model:
        return
    message = f"{source} was fitted for {own}, but the model is {model}."
    if own.family == model.family and own.layers != model.layers:
        shared = len(own.layers.items() & model.layers.items())
        message += f" Only {shared} of their layers match in name and width."
    raise EraserError(f"{message} Fit '{name}' again on this model.")
