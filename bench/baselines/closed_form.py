"""UCE (Gandikota et al., WACV 2024) and RECE (Gong et al., ECCV 2024)."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from ..harness.lab import Lab, Treatment
from .common import GUIDES, Weights, patched, retained, templates, text, weights

KEYS_AND_VALUES = ("to_k.weight", "to_v.weight")
_RIDGE = 0.01


def uce(lab: Lab, concepts: Sequence[str], preserve: float) -> Treatment:
    return rece(lab, concepts, preserve, rounds=0)


def rece(
    lab: Lab, concepts: Sequence[str], preserve: float, rounds: int, ridge: float = 0.1
) -> Treatment:
    """After UCE, it finds the embeddings that still give the concept, and erases those too."""
    own, kept = weights(*KEYS_AND_VALUES, lab=lab), preserved(lab, concepts) * preserve
    pairs = [aligned(lab, form, name) for name in concepts for form in templates(name, lab.world)]
    sources, guides = (torch.cat(part) for part in zip(*pairs, strict=True))
    changed, hidden = own, sources
    for _ in range(rounds + 1):
        changed = remap(changed, hidden, {n: guides @ w.T for n, w in changed.items()}, kept)
        new, old = (torch.cat(list(each.values())) for each in (changed, own))
        gram = new.T @ new + ridge * torch.eye(new.shape[1])
        hidden = torch.linalg.solve(gram, new.T @ old @ sources.T).T
    return Treatment(model=patched(lab, changed))


def remap(own: Weights, sources: Tensor, targets: Weights, kept: Tensor) -> Weights:
    """The weights that give `targets` for `sources`, and change least on text of moment `kept`."""
    kept = kept + _RIDGE * torch.eye(len(kept))
    inverse = torch.linalg.inv(sources.T @ sources / len(sources) + kept)
    return {n: (targets[n].T @ sources / len(sources) + w @ kept) @ inverse for n, w in own.items()}


def preserved(lab: Lab, concepts: Sequence[str]) -> Tensor:
    """The second moment of the other concepts' tokens."""
    tokens = torch.cat([words(lab, prompt) for prompt in retained(concepts, lab.world)])
    return tokens.T @ tokens / len(tokens)


def words(lab: Lab, prompt: str) -> Tensor:
    """A prompt's tokens, with the start of its padding."""
    return text(lab, prompt)[: lab.host.end_of(prompt) + 3]


def aligned(lab: Lab, template: str, concept: str, own_word: bool = True) -> tuple[Tensor, Tensor]:
    """The tokens from the concept's last on, and those in their places with its guide."""
    start, guide = template.partition("{}")[0], GUIDES[lab.world.kinds[concept]]
    count = lab.host.end_of(template.format(concept)) + 3 - lab.host.end_of(start + concept)
    count += own_word
    return words(lab, template.format(concept))[-count:], words(lab, template.format(guide))[
        -count:
    ]
