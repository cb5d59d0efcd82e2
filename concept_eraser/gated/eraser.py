"""A fitted eraser: frozen data that knows nothing of hosts, files or how to apply itself."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from torch import Tensor

from ..concepts.lists import Concept
from ..errors import EraserError
from ..hosts.families import Architecture


class LayerEdit(NamedTuple):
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


class TextGate(NamedTuple):
    """Whether a prompt evokes a concept. It is open if, for any text token z and any form i:

    directions[i] . (z - origin) / |z - origin| > thresholds[i]
    """

    directions: Tensor  # [forms, text width]: one for each name, spelling and plural
    thresholds: Tensor  # [forms]
    origin: Tensor  # [text width]
    required: bool = True
    """If not, the image gate may open alone, at its strict threshold."""


@dataclass(frozen=True)
class Provenance:
    """How an eraser was made. It has no effect on pictures."""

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


@dataclass(frozen=True, eq=False)
class Eraser:
    concept: Concept
    kind: str
    method: str
    architecture: Architecture
    layers: Mapping[str, Any]
    """`LayerEdit`s, or `PairedEdit`s."""
    start: float = math.inf
    """It acts at this noise-to-signal ratio and below."""
    edit_negative: bool = False
    """Whether it also edits the negative prompt's rows, as the GLoCE paper does."""
    provenance: Provenance = field(default_factory=Provenance)
    text_gate: TextGate | None = None
    """An eraser has one exactly if its layers are `PairedEdit`s."""

    def require(self, model: Architecture, source: str) -> None:
        """Refuse a model that this eraser was not made for, wholly or in part."""
        own = self.architecture
        if own == model:
            return
        message = f"{source} was fitted for {own}, but the model is {model}."
        if own.family == model.family and own.layers != model.layers:
            shared = len(own.layers.items() & model.layers.items())
            message += f" Only {shared} of their layers match in name and width."
        raise EraserError(f"{message} Fit '{self.concept.name}' again on this model.")
