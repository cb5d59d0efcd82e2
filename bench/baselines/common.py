"""What the baselines share: their prompts, and a trainable copy of the demo's UNet."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor

from concept_eraser.models.protocol import Conditioning

from ..harness.lab import Lab
from ..harness.world import DEMO, World

Weights = dict[str, Tensor]

_NETWORKS: dict[type[Lab], Any] = {}
_TEMPLATES = {
    "style": ("{}", "an image in the style of {}", "a <other>, art by {}", "{}, <other>, 8k"),
    "object": ("{}", "a photo of a {}", "a {} in the style of <other>", "<other>, {}, 8k"),
}
GUIDES = {"style": "real photograph", "object": ""}
"""What a concept is mapped to, as in `paired`."""


def templates(concept: str, world: World = DEMO) -> list[str]:
    """Plain and compound wordings, with each concept of the other kind in one."""
    company = list(world.plurals if concept in world.titles else world.titles)
    first, second, *compound = _TEMPLATES[world.kinds[concept]]
    worded = (compound[i % 2].replace("<other>", name) for i, name in enumerate(company))
    return [first, second, *worded]


def retained(erased: Sequence[str], world: World = DEMO) -> list[str]:
    """Prompts of every other concept, which is what `paired` and `gloce` get as their pool."""
    kept = (name for name in world.kinds if name not in erased)
    prompts = (t.format(name) for name in kept for t in templates(name, world))
    return ["", *(p for p in prompts if not any(name in p for name in erased))]


@cache
def encoded(lab: Lab, prompt: str) -> Conditioning:
    return lab.host.encode(prompt)


@cache
def text(lab: Lab, prompt: str) -> Tensor:
    return lab.host.text_tokens(lab.host.encode(prompt)).clone()


def network(kind: type[Lab] = Lab) -> Any:
    """Its own copy, which ComfyUI never loads or patches."""
    if kind not in _NETWORKS:
        _NETWORKS[kind] = kind().model.model.requires_grad_(False)
    return _NETWORKS[kind]


def weights(*endings: str, lab: Lab | None = None) -> Weights:
    """Those of the cross-attention layers whose names end so. By default they are the demo's."""
    named = network(type(lab) if lab else Lab).diffusion_model.named_parameters()
    return {n: w.detach().clone() for n, w in named if ".attn2." in n and n.endswith(endings)}


def predict(changed: Mapping[str, Tensor], x: Tensor, sigma: Tensor, context: Tensor) -> Tensor:
    """The UNet's own output, with some weights replaced."""
    sampling = network().model_sampling
    inputs = sampling.calculate_input(sigma, x), sampling.timestep(sigma).float()
    options = {"context": context, "transformer_options": {}}
    return torch.func.functional_call(network().diffusion_model, dict(changed), inputs, options)


def patched(lab: Lab, changed: Weights) -> Any:
    own, clone = weights("", lab=lab), lab.model.clone()
    changes = {name: weight.detach() - own[name] for name, weight in changed.items()}
    clone.add_patches({f"diffusion_model.{n}": ("diff", (d,)) for n, d in changes.items()})
    return clone
