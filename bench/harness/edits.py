"""Applies erasers and sieves to a ComfyUI model as the nodes do, without a library."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from concept_eraser.edits.edit import Edit
from concept_eraser.edits.gated.eraser import Eraser
from concept_eraser.edits.sieve.sieve import Sieve
from concept_eraser.files.picks import Pick, load_edit
from concept_eraser.hosts.comfyui.apply import add_erasers
from concept_eraser.hosts.comfyui.merge import add_sieves
from concept_eraser.hosts.comfyui.model import ComfyModel


def edit_of(
    model: Any, fitted: Sequence[Eraser | Sieve], strength: float = 1.0, columns: float = 0.0
) -> Edit:
    return load_edit(ComfyModel(model), [Pick(one, strength, columns) for one in fitted])


def apply_erasers(model: Any, erasers: Sequence[Eraser], strength: float = 1.0) -> Any:
    return add_erasers(model, edit_of(model, erasers, strength).bank)


def merge_sieves(
    model: Any, sieves: Sequence[Sieve], strength: float = 1.0, columns: float = 0.0
) -> Any:
    return add_sieves(model, edit_of(model, sieves, strength, columns))
