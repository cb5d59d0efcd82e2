"""What each eraser or sieve is looked for as."""

from __future__ import annotations

from ..concepts.presets import preset_for
from .gated.eraser import Eraser
from .sieve.sieve import Sieve

EXPLICIT_CONTENT = "explicit content"


def subject_of(fitted: Eraser | Sieve) -> str:
    """Its concept's name. The phrases that come with the kind explicit are all one subject."""
    built_in = fitted.kind == "explicit" and fitted.concept.name in preset_for("explicit").phrases
    return EXPLICIT_CONTENT if built_in else fitted.concept.name


def look_text(fitted: Eraser | Sieve) -> str:
    """For a report."""
    return str(fitted.look or "It has no look of its own, so it is looked for by its name.")
