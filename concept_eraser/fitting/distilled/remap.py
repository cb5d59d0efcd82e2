"""Where `distilled` starts: a linear map of text tokens that turns a concept's into its negation's.

It is the closed form of UCE (Gandikota et al., WACV 2024), confined to the directions in which the
concept's tokens stand out from all other text. What it did in any other direction would touch every
prompt, much as every other sieve does, and so would add up. It costs no denoiser row.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ...models.protocol import Conditioning, Host
from .spared import SparedTokens
from .wordings import Wording

_PADDING = (0, 1, 7, 39)
"""The places that count from a prompt's end on: they sum it up, and the rest resemble them."""
_OWN_WORDS = 2.0
_CONTRAST = 16.0
"""A direction is half used if the concept's tokens have this many times other text's energy."""
_SHARE = 0.9
"""How much of the way a token is moved. A concept is gone before its tokens arrive."""
_RIDGE = 0.1
"""Times the width over the number of tokens, since that is how unsure their moment is."""
_TINY = 1e-12


class Remap(NamedTuple):
    """A token z becomes z + up down z."""

    up: Tensor  # [width, rank], orthonormal
    down: Tensor  # [rank, width]
    whitening: Tensor
    """[width, width]: it gives the spared tokens unit variance in every direction."""


def token_changes(
    host: Host, wordings: Sequence[Wording], encode: Callable[[str], Conditioning]
) -> tuple[Tensor, Tensor]:
    """The tokens from the name on, and what negating it adds to each. Both are weighted."""
    sources, changes = [], []
    for wording in wordings:
        named, negated = (host.text_tokens(encode(p)) for p in (wording.named, wording.negated))
        first, last = host.end_of(wording.before), host.end_of(wording.before + wording.name)
        end, negated_end = host.end_of(wording.named), host.end_of(wording.negated)
        places = torch.cat([torch.arange(min(first, end), end), end + torch.tensor(_PADDING)])
        places = places[places < len(named)]
        # The words after the name are the same in both prompts, so they are lined up by their ends.
        lowest = first if negated_end - first > end - last else 1
        aligned = (places + negated_end - end).clamp_min(lowest).clamp_max(len(negated) - 1)
        weights = torch.where(places < last, _OWN_WORDS, 1.0)[:, None] / len(wordings) ** 0.5
        sources.append(weights * named[places])
        changes.append(weights * (negated[aligned] - named[places]))
    return torch.cat(sources), torch.cat(changes)


def fit_remap(sources: Tensor, changes: Tensor, spared: SparedTokens, rank: int) -> Remap:
    """The map that adds `changes` to `sources`, as far as it can while leaving `spared` alone.

    Both are [tokens, width], and weighted so that together the tokens count as one prompt.
    """
    sources, changes = sources.double(), changes.double()
    whitening = _whitening(spared.tokens.double())
    patterns, sizes, axes = torch.linalg.svd(sources @ whitening, full_matrices=False)
    # Least squares along each axis, through a filter that falls off faster than a ridge's.
    gains = sizes**3 / (sizes**4 + _CONTRAST**2)
    moves = gains[:, None] * (patterns.T @ changes)
    up = torch.linalg.svd(sizes[:, None] * moves, full_matrices=False).Vh[:rank].T
    down = (moves @ up).T @ axes @ whitening
    # The filter shrinks the whole map, and most for a concept that is much like others.
    made = sources @ down.T
    down *= _SHARE * (made * (changes @ up)).sum() / made.square().sum().clamp_min(_TINY**3)
    return Remap(up.float(), down.float(), (whitening * spared.weight**0.5).float())


def _whitening(tokens: Tensor) -> Tensor:
    variances, axes = torch.linalg.eigh(tokens.T @ tokens)
    # By the median, since a few of CLIP's directions are hundreds of times the rest.
    seen = variances[variances > 1e-9 * variances[-1]]  # T5 has more than the prompts reach.
    usual = (seen if 0 < len(seen) < 0.75 * len(variances) else variances).median()
    ridge = _RIDGE * len(axes) / len(tokens) * variances.mean().minimum(10 * usual).abs()
    whitening: Tensor = axes * (variances.clamp_min(0) + ridge + _TINY) ** -0.5 @ axes.T
    return whitening
