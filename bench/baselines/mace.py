"""MACE (Lu et al., CVPR 2024): a closed-form refinement, a LoRA a concept, and their fusion.

The demo's renderer gives the pictures and masks that the paper gets from Grounded-SAM.
"""

from __future__ import annotations

import random
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from concept_eraser.demo.model import DemoLatent, to_latent
from concept_eraser.demo.world import STYLES, Scene, render

from ..harness.lab import Lab, Treatment
from .closed_form import KEYS_AND_VALUES, aligned, preserved, remap, words
from .common import Weights, network, patched, predict, templates, text, weights

_STEPS = 50
_TIMESTEPS = (200, 400)
"""Concept-focal importance sampling."""


def mace(lab: Lab, concepts: Sequence[str], preserve: float, rate: float) -> Treatment:
    own, kept = weights(*KEYS_AND_VALUES), preserved(lab, concepts) * preserve
    # The words after a concept's carry it too, so they get the keys and values of its guide's.
    pairs = [aligned(lab, t, name, own_word=False) for name in concepts for t in templates(name)]
    sources, guides = (torch.cat(part) for part in zip(*pairs, strict=True))
    refined = remap(own, sources, {name: guides @ w.T for name, w in own.items()}, kept)

    tuned = [_lora(lab, refined, name, rate) for name in concepts]
    tokens = [torch.cat([words(lab, t.format(n)) for t in templates(n)]) for n in concepts]
    targets = {
        name: torch.cat([rows @ each[name].T for rows, each in zip(tokens, tuned, strict=True)])
        for name in own
    }
    fused = remap(refined, torch.cat(tokens), targets, kept)
    return Treatment(model=patched(lab, fused), rows=_STEPS * len(concepts))


def _lora(lab: Lab, base: Weights, concept: str, rate: float) -> Weights:
    """Rank 1, trained so that the concept's region pays its words no attention."""
    rng, generator = random.Random(0), torch.Generator().manual_seed(0)
    ups = {n: torch.zeros(len(w), 1, requires_grad=True) for n, w in base.items()}
    downs = {
        n: (torch.randn(1, w.shape[1], generator=generator) / 8).requires_grad_()
        for n, w in base.items()
    }
    optimiser = torch.optim.AdamW([*ups.values(), *downs.values()], rate)
    losses: list[Tensor] = []

    def attend(mask: Tensor, span: slice, context: Tensor, layer: Any, inputs: Any) -> None:
        queries, keys = (
            x.unflatten(2, (layer.heads, -1)).transpose(1, 2)
            for x in (layer.to_q(inputs[0]), layer.to_k(context))
        )
        attention = (queries @ keys.mT / layer.dim_head**0.5).softmax(3)[..., span].sum(3).mean(1)
        region = functional.adaptive_max_pool2d(mask, round(attention.shape[1] ** 0.5)).flatten(1)
        losses.append((attention * region).norm())

    layers = [network().diffusion_model.get_submodule(n) for n in lab.host.architecture.layers]
    for _ in range(_STEPS):
        template, (clean, mask) = rng.choice(templates(concept)), _picture(concept, rng)
        start, context = template.partition("{}")[0], text(lab, template.format(concept))[None]
        span = slice(lab.host.end_of(start), lab.host.end_of(start + concept))
        sigma = network().model_sampling.sigmas[rng.randrange(*_TIMESTEPS)][None]
        noisy = clean + sigma * torch.randn(clean.shape, generator=generator)
        hook = partial(attend, mask, span, context)
        handles = [layer.register_forward_pre_hook(hook) for layer in layers]
        with torch.enable_grad():
            predict({n: w + ups[n] @ downs[n] for n, w in base.items()}, noisy, sigma, context)
            optimiser.zero_grad()
            torch.stack(losses).sum().backward()
        optimiser.step()
        losses.clear()
        for handle in handles:
            handle.remove()
    return {n: (w + ups[n] @ downs[n]).detach() for n, w in base.items()}


def _picture(concept: str, rng: random.Random) -> tuple[Tensor, Tensor]:
    """A latent of the concept, and where it differs from a picture without."""
    scene, seed = Scene((concept,)) if concept in STYLES else Scene((), (concept,)), rng.random()
    shown, blank = (
        torch.from_numpy(render(each, random.Random(seed))).movedim(2, 0)[None]
        for each in (scene, Scene())
    )
    mask = ((shown - blank).abs().amax(1) > 0.05).float()
    return to_latent(shown * 2 - 1) * DemoLatent.scale_factor, mask
