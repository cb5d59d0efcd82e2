"""Concept Eraser: stop a text-to-image model drawing a concept, and leave the rest alone."""

from typing import TYPE_CHECKING, Any

from .concepts.settings import Settings, SieveSettings
from .errors import EraserError

if TYPE_CHECKING:
    from .api import (
        Architecture,
        Checked,
        Concept,
        Eraser,
        Finding,
        Fit,
        Outcome,
        Provenance,
        Recipe,
        Sieve,
        applied,
        check_erasure,
        fit,
        load,
    )

__all__ = [
    "Architecture",
    "Checked",
    "Concept",
    "Eraser",
    "EraserError",
    "Finding",
    "Fit",
    "Outcome",
    "Provenance",
    "Recipe",
    "Settings",
    "Sieve",
    "SieveSettings",
    "applied",
    "check_erasure",
    "fit",
    "load",
]


def __getattr__(name: str) -> Any:
    """Most of them need torch, which takes seconds to import."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from . import api

    return getattr(api, name)
