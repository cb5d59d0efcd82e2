"""Erasers of SD1.5's real sizes, filled with random numbers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from concept_eraser.concepts.lists import Concept
from concept_eraser.concepts.naming import naming_of
from concept_eraser.edits.gated.eraser import Eraser
from concept_eraser.edits.gated.meaning.gate import HeadProbe, MeaningGate
from concept_eraser.edits.gated.name.gate import NameGate
from concept_eraser.edits.gated.name.whitening import AXES, Whitening
from concept_eraser.edits.gated.paired import PairedEdit
from concept_eraser.edits.gated.subspace.edit import SubspaceEdit
from concept_eraser.fitting.meaning.heads import MOST_HEADS, PROBE_HEADS
from concept_eraser.fitting.paired.fitter import RANK
from concept_eraser.models.families import Architecture

_LEVELS = [(320, 8)] * 5 + [(640, 16)] * 5 + [(1280, 32)] * 5 + [(1280, 64)]
SD15 = Architecture("sd15", 768, {f"layer {i}": width for i, (width, _) in enumerate(_LEVELS)})
GRIDS = {name: pixels for name, (_, pixels) in zip(SD15.layers, _LEVELS, strict=True)}
"""The pixels that a token of each layer spans."""
_SPANS = (1, 2, 2, 3, 3, 4, 4, 5)


def gloce_eraser(name: str) -> Eraser:
    """With a person's ranks, and the origin that a list's erasers share."""
    layers = {
        layer: SubspaceEdit(
            *(_rows(1, width), torch.zeros(width), torch.tensor(0.02), torch.tensor(1838.0)),
            *(_rows(2, width), _rows(2, width), torch.randn(width)),
        )
        for layer, width in SD15.layers.items()
    }
    return Eraser(Concept((name,)), "person", "gloce", SD15, layers)


def paired_eraser(name: str, model: Architecture = SD15) -> Eraser:
    layers = {
        layer: PairedEdit(
            *(_rows(1, width)[0], torch.tensor(0.0), torch.tensor(3.0)),
            *(_rows(RANK, width).half(), _rows(RANK, width).half(), torch.randn(width)),
        )
        for layer, width in model.layers.items()
    }
    width, concept, cuts = model.context_width, Concept((name,)), torch.full([len(_SPANS)], 0.25)
    axes = torch.eye(min(AXES, width), width).half()
    gate = NameGate(
        *(_rows(len(_SPANS), width).half(), cuts, 2 * cuts, _SPANS),
        Whitening(torch.ones(width), axes, torch.full([len(axes)], 0.5)),
        naming_of(concept, "person"),
    )
    return Eraser(concept, "person", "paired", model, layers, text_gate=gate)


def meaning_eraser(name: str) -> Eraser:
    """With a UNet's probe, whose heads are drawn from those that a model's erasers share."""
    eraser, width = paired_eraser(name), SD15.context_width
    shared = torch.randn(MOST_HEADS, width, generator=torch.Generator().manual_seed(0))
    keys = (shared[torch.randperm(MOST_HEADS)[:PROBE_HEADS]] / width**0.5).half()
    one, cut = torch.tensor(1.0), torch.tensor(0.8)
    heads = HeadProbe(keys, _rows(PROBE_HEADS, width).half(), one / 10, one * 0, cut, cut)
    return replace(eraser, text_gate=MeaningGate(eraser.text_gate, heads))


def evoking(erasers: Sequence[Eraser]) -> Tensor:
    """Text tokens that open these erasers' text gates, and no others."""
    text = torch.randn(77, SD15.context_width)
    for place, eraser in enumerate(erasers):
        if eraser.text_gate:
            text[place] = getattr(eraser.text_gate, "name", eraser.text_gate).directions[0]
    return text


def _rows(count: int, width: int) -> Tensor:
    return functional.normalize(torch.randn(count, width), dim=1)
