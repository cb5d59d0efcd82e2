"""A ComfyUI MODEL as an `EditableModel`."""

from __future__ import annotations

from typing import Any

from ...edits.sieve.deltas import WeightReader
from .identity import checkpoint_digest
from .layers import Layers
from .weights import Weights


class ComfyModel:
    """A MODEL without its CLIP, which is enough to make an edit for it."""

    def __init__(self, model: Any) -> None:
        self._model, self.architecture = model, Layers.of(model).architecture

    def checkpoint(self) -> str:
        return checkpoint_digest(self._model)

    def weight_reader(self) -> WeightReader:
        return Weights(self._model).of_layer
