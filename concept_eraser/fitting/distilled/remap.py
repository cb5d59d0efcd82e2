"""Where `distilled` starts: a linear map of text tokens that turns a concept's into its negation's.

It is the closed form of UCE (Gandikota et al., WACV 2024), at low rank, and costs no denoiser row.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ...models.protocol import Conditioning, Host
from .wordings import Wording

_PADDING = 3
"""Tokens from a prompt's end on that count: they sum it up, and the rest resemble them."""
_OWN_WORDS = 2.0
_SPARING = 4.0
"""The weight of leaving other prompts' tokens alone, against that of mapping the concept's."""
_RIDGE = 0.003
_TINY = 1e-12


class Remap(NamedTuple):
    """A token z becomes z + up down z."""

    up: Tensor  # [width, rank], orthonormal
    down: Tensor  # [rank, width]
    whitening: Tensor
    """[width, width]: it gives the tokens unit variance in every direction."""


def fit_remap(
    host: Host, wordings: Sequence[Wording], encode: Callable[[str], Conditioning], rank: int
) -> Remap:
    sources, changes, spared = [], [], []
    declared = host.architecture.transformer
    for wording in wordings:
        prompts = wording.named, wording.negated, wording.spared
        named, negated, other = (
            host.text_tokens(encode(p))[: host.end_of(p) + _PADDING] for p in prompts
        )
        first, last = host.end_of(wording.before), host.end_of(wording.before + wording.name)
        # The words after the name are the same in both prompts, so they are lined up by their ends.
        places = torch.arange(first, len(named))
        lowest = min(first, len(negated) - 1) if len(negated) > len(named) - last + first else 1
        aligned = (places + len(negated) - len(named)).clamp_min(lowest)
        weights = torch.where(places < last, _OWN_WORDS, 1.0)[:, None]
        sources.append(weights * named[places])
        changes.append(weights * (negated[aligned] - named[places]))
        spared += [negated, other]
        if declared and (second := declared.second_text):  # Training sees to the concept there.
            spared += [host.text_tokens(encode(p))[second:][: len(named)] for p in prompts[1:]]
    source, change, kept = (torch.cat(each).double() for each in (sources, changes, spared))
    gram = source.T @ source / len(source) + _SPARING * kept.T @ kept / len(kept)
    variances, axes = torch.linalg.eigh(gram)
    # By the median, since a few of CLIP's directions are hundreds of times the rest.
    seen = variances[variances > 1e-9 * variances[-1]]  # T5 has more than the prompts reach.
    usual = (seen if 0 < len(seen) < 0.75 * len(variances) else variances).median()
    ridge = _RIDGE * variances.mean().minimum(10 * usual).abs()
    variances = variances.clamp_min(0) + ridge + _TINY
    whitening = axes * variances**-0.5 @ axes.T
    cross = whitening @ source.T @ change / len(source)
    up = torch.linalg.svd(cross).Vh[:rank].T
    down = (whitening @ cross @ up).T
    return Remap(up.float(), down.float(), (whitening * (1 + _SPARING) ** 0.5).float())
