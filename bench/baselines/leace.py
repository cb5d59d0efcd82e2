"""LEACE (Belrose et al., NeurIPS 2023), with no gate, on every cross-attention layer's output."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import torch
from concept_erasure import LeaceFitter
from torch import Tensor

from concept_eraser.models.protocol import Site

from ..harness.lab import Lab, Treatment
from .common import retained, templates

_PICTURES = 8


def leace(lab: Lab, concepts: Sequence[str], strength: float, both_rows: bool) -> Treatment:
    """Tokens are labelled by which concept their prompt names, if any."""
    layers, sampler = lab.host.architecture.layers, lab.sampler(seed=0)
    fitters = {name: LeaceFitter(width, len(concepts)) for name, width in layers.items()}

    def record(label: Tensor, tokens: Tensor, site: Site) -> Tensor:
        if site.chunks[0].conditional:
            fitters[site.layer].update(tokens, label.expand(*tokens.shape[:2], -1).contiguous())
        return tokens

    others = retained(concepts)
    groups = [[t.format(name) for t in templates(name)[:_PICTURES]] for name in concepts]
    groups.append(others[:: len(others) // (2 * _PICTURES)])
    for label, prompts in zip(torch.eye(len(groups))[:, :-1], groups, strict=True):
        sampler.observe(prompts, partial(record, label))
    erasers = {name: fitter.eraser for name, fitter in fitters.items()}

    def hook(tokens: Tensor, site: Site) -> Tensor:
        edited = both_rows or site.chunks[0].conditional
        return tokens.lerp(erasers[site.layer](tokens), strength) if edited else tokens

    return Treatment(hook=hook, rows=sampler.rows(sum(map(len, groups))))
