"""How a prompt is made to lose a concept."""

from __future__ import annotations

from typing import NamedTuple

from ...concepts.wordings import around, worded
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
