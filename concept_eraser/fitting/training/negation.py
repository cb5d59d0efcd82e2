"""How a prompt is made to lose a concept, and what the two ways of fitting a sieve share."""

from __future__ import annotations

from typing import NamedTuple, Protocol

from ...concepts.lists import Concept
from ...concepts.neighbours import Neighbours
from ...concepts.wordings import around, worded
from ...edits.sieve.sieve import Sieve
from ...models.protocol import Conditioning
from ..context import FitContext


class Negation(NamedTuple):
    """Noise on the concept's tokens, or with no noise a phrase in their place."""

    mapping: str = ""
    noise: float = 0.0

    def encode(self, context: FitContext, template: str, name: str, seed: int) -> Conditioning:
        if self.noise:
            before, after = around(template, name)
            return context.host.encode_noised((before, name, after), self.noise, seed)
        return context.host.encode(worded(template, context.prompts.quote(self.mapping)))

    def __str__(self) -> str:
        if self.noise:
            return f"noise {self.noise:g} on its tokens"
        return f"'{self.mapping}' in its place" if self.mapping else "its name left out"


class Trainer(Protocol):
    """The part of a sieve's fit that differs between methods."""

    rows: int
    """About what a fit costs."""
    stride: float
    """By what factor its lambda may be wrong, and so how far a search for it steps."""

    def negations(self, concept: Concept, neighbours: Neighbours) -> list[Negation]:
        """The method's own first, and then what to try if that leaves the concept in."""

    def fit(self, concept: Concept, neighbours: Neighbours, negation: Negation) -> Sieve: ...
