"""ESD-x (Gandikota et al., ICCV 2023): cross-attention is fine-tuned towards negative guidance.

Its latents come from the unedited model's trajectories, sampled once, rather than the student's.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch.nn import functional

from ..harness.lab import CFG, STEPS, Lab, Treatment
from .common import network, patched, predict, templates, text, weights

_PICTURES = 6
_BATCH = 2


def esd(
    lab: Lab, concepts: Sequence[str], rate: float, steps: int = 80, eta: float = 1.0
) -> Treatment:
    generator, sampling = torch.Generator().manual_seed(0), network().model_sampling
    prompts = [t.format(name) for name in concepts for t in templates(name)[:2] * (_PICTURES // 2)]
    context = torch.stack([text(lab, prompt) for prompt in prompts])
    empty, sigmas = text(lab, "").expand_as(context), lab.host.sigmas(STEPS)
    shape = lab.host.latent_shape(lab.host.native_size)
    x, examples = torch.randn(len(prompts), *shape, generator=generator) * sigmas[0], []
    for level, following in pairwise(sigmas):
        sigma = torch.full([len(x)], level)
        named, free = predict({}, x, sigma, context), predict({}, x, sigma, empty)
        examples.append((x, sigma, context, free - eta * (named - free)))
        x = sampling.calculate_denoised(sigma, free.lerp(named, CFG), x).lerp(x, following / level)
    *inputs, targets = map(torch.cat, zip(*examples, strict=True))

    trained = {name: weight.requires_grad_() for name, weight in weights("").items()}
    optimiser = torch.optim.Adam(trained.values(), rate)
    for batch in torch.randint(len(targets), (steps * len(concepts), _BATCH), generator=generator):
        with torch.enable_grad():
            optimiser.zero_grad()
            prediction = predict(trained, *(part[batch] for part in inputs))
            functional.mse_loss(prediction, targets[batch]).backward()
        optimiser.step()
    return Treatment(
        model=patched(lab, trained), rows=2 * len(targets) + steps * len(concepts) * _BATCH
    )
