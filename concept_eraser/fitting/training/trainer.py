"""What a method that trains sieves has to supply."""

from __future__ import annotations

from typing import Protocol

from ...concepts.lists import Concept
from ...concepts.neighbours import Neighbours
from ...edits.sieve.sieve import Sieve
from .negation import Negation


class Trainer(Protocol):
    """The part of a sieve's fit that differs between methods."""

    version: int
    """Part of the cache key: raise it when the same inputs would give another sieve."""
    rows: int
    """About what a fit costs."""
    stride: float
    """By what factor its lambda may be wrong, and so how far a search for it steps."""

    def negations(self, concept: Concept, neighbours: Neighbours) -> list[Negation]:
        """The method's own first, and then what to try if that leaves the concept in."""

    def fit(self, concept: Concept, neighbours: Neighbours, negation: Negation) -> Sieve: ...
