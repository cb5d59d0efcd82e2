"""A fitted eraser: frozen data that knows nothing of hosts, files or how to apply itself."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from torch import Tensor

from ...concepts.lists import Concept
from ...concepts.naming import Naming
from ...models.families import Architecture
from ..provenance import Provenance, require_architecture
from .name.whitening import Whitening

LONGEST_SPAN = 32
"""Of a longer name, a gate reads the last so many tokens."""


class SubspaceEdit(NamedTuple):
    """GLoCE's gate and edit of one concept at one layer of width D. For a token x:

    score = |basis (x - origin)|^2 / |x - origin|^2
    gate  = sigmoid(slope * (score - threshold))
    out   = x + strength * gate * (bias + up' down x - x)
    """

    basis: Tensor  # [gate rank, D]
    origin: Tensor  # [D]
    threshold: Tensor  # []
    slope: Tensor  # []
    down: Tensor  # [edit rank, D]
    up: Tensor  # [edit rank, D]
    bias: Tensor  # [D]


class PairedEdit(NamedTuple):
    """A paired fit's image gate and edit at one layer. For a token x, where the text gate is open:

    gate = sigmoid(direction . x - threshold)
    out  = x + strength * gate * (bias + up' down x)
    """

    direction: Tensor  # [D]
    threshold: Tensor  # []
    strict_threshold: Tensor  # []: the threshold where a text gate that is not required is shut
    down: Tensor  # [edit rank, D], half precision
    up: Tensor  # [edit rank, D], half precision
    bias: Tensor  # [D]


class LinearGate(NamedTuple):
    """The text gate of format 2, which no fit makes. It is open if, for any token z and form i:

    directions[i] . (z - origin) / |z - origin| > thresholds[i]
    """

    directions: Tensor  # [forms, text width]: one for each name, spelling and plural
    thresholds: Tensor  # [forms]
    origin: Tensor  # [text width]
    required: bool = True
    """If not, the image gate may open alone, at its strict threshold."""


class NameGate(NamedTuple):
    """Whether a prompt names a concept: by its words where they are known, and by its tokens.

    The tokens open it if, for any form i, the mean of some `spans[i]` whitened tokens in a row has
    a cosine with `directions[i]` above the threshold. A name that no run of tokens sets apart from
    other text has no forms.
    """

    directions: Tensor  # [forms, channels read], half precision
    thresholds: Tensor  # [forms]
    strict_thresholds: Tensor  # [forms]: where the words are known, and do not name it
    spans: tuple[int, ...]  # [forms]
    whitening: Whitening
    naming: Naming
    required: bool = True
    """If not, the image gate may open alone, at its strict threshold."""


@dataclass(frozen=True, eq=False)
class Eraser:
    """A small edit of a model's attention layers, which acts only where its gates are open."""

    concept: Concept
    kind: str
    method: str
    architecture: Architecture
    layers: Mapping[str, Any]
    """`SubspaceEdit`s, or `PairedEdit`s."""
    start: float = math.inf
    """It acts at this noise-to-signal ratio and below."""
    edit_negative: bool = False
    """Whether it also edits the negative prompt's rows, as the GLoCE paper does."""
    provenance: Provenance = field(default_factory=Provenance)
    text_gate: NameGate | LinearGate | None = None
    """An eraser has one exactly if its layers are `PairedEdit`s."""

    def require(self, model: Architecture, source: str) -> None:
        """Refuse a model that this eraser was not made for, wholly or in part."""
        require_architecture(self.architecture, model, source, self.concept.name)
