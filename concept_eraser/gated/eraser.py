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
    """One concept's gate and edit at one layer of width D. For a token x:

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


@dataclass(frozen=True, eq=False)
class Eraser:
    concept: Concept
    kind: str
    method: str
    architecture: Architecture
    layers: Mapping[str, LayerEdit]
    start: float = math.inf
    """It acts at this noise-to-signal ratio and below."""
    edit_negative: bool = False
    """Whether it also edits the negative prompt's rows, as the GLoCE paper does."""
    provenance: Provenance = field(default_factory=Provenance)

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
