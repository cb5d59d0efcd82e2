"""What a fit from pictures gives back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from torch import Tensor

from ...concepts.lists import Concept
from ...edits.gated.eraser import Eraser
from ..result import Fit


@dataclass(frozen=True)
class PictureFit(Fit[Eraser]):
    """A `Fit` of one concept, with no eraser if the model was not found to draw it."""

    concept: Concept = field(default_factory=lambda: Concept(("",)))
    """Its name is the label."""
    likeness: float = 0.0
    """From 0 to 1: how like the held-out pictures the model draws at best."""
    words: tuple[str, ...] = ()
    """Those under which it draws them, or without an eraser those that came nearest."""
    given: int = 0
    studied: int = 0
    held_out: int = 0
    """These three count pictures."""
    rows: int = 0
    seconds: float = 0.0
    cues: tuple[str, ...] = ()
    """What to draw to show it: words, and the names of `embeddings`."""
    embeddings: Sequence[Tensor] = field(default=(), repr=False)
