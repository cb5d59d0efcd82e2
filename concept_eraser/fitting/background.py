"""The text tokens of prompts about everything else, against which a name's are measured."""

from __future__ import annotations

import random
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from ..concepts.lexicon import sentences
from ..concepts.presets import shipped_pool
from ..concepts.wordings import plural
from ..edits.gated.name import whitening
from ..edits.gated.name.whitening import Whitening, every_nth
from ..files.shared import Tensors
from .context import FitContext

_NAMES_IN_A_PROMPT = 12
_MOST_OF_THE_USERS = 600


class WhitenedPrompts:
    """Some prompts' whitened tokens, one prompt after another."""

    def __init__(self, prompts: Sequence[str], stored: Tensors, whiten: Whitening) -> None:
        self.prompts, self._tokens = prompts, whiten(stored["tokens"].float())
        self._prompt_of = torch.repeat_interleave(stored["lengths"])
        self._lengths: dict[int, Tensor] = {}

    def peaks(self, direction: Tensor, span: int) -> Tensor:
        """Each prompt's highest score. It is `windows` times `direction`, without their memory."""
        if span not in self._lengths:
            padded = functional.pad(self._tokens, (0, 0, 0, span - 1))
            self._lengths[span] = padded.unfold(0, span, 1).sum(-1).norm(dim=1).clamp_min(1e-12)
        sums = functional.pad(self._tokens @ direction, (0, span - 1)).unfold(0, span, 1).sum(1)
        lowest = torch.full([len(self.prompts)], -1.0)
        return lowest.scatter_reduce(0, self._prompt_of, sums / self._lengths[span], "amax")


class BackgroundTokens:
    """Shipped sentences and names. They are encoded once for a model, and kept in its cache."""

    def __init__(self, context: FitContext) -> None:
        self.context, self._channels = context, whitening.MOST_CHANNELS
        prompts = background_prompts(context)
        stored = context.tokens.cached(prompts, self._channels)
        # The empty prompt's tokens are what ComfyUI's weights are measured from.
        empty = every_nth(context.host.text_tokens(context.host.encode("")), self._channels)
        self.whitening = Whitening.of(torch.cat([stored["tokens"].float(), empty]))
        self.prompt_sets = [WhitenedPrompts(prompts, stored, self.whitening)]
        own = [name for concept in context.settings.concepts("pool") for name in concept.names]
        if prompts := _packed(context, own[:_MOST_OF_THE_USERS], 1 + len(own) // 40):
            self.prompt_sets.append(
                WhitenedPrompts(
                    prompts, context.tokens.cached(prompts, self._channels), self.whitening
                )
            )

    def encode(self, prompts: Sequence[str]) -> WhitenedPrompts:
        return WhitenedPrompts(
            prompts, self.context.tokens.of(prompts, self._channels), self.whitening
        )


def background_prompts(context: FitContext) -> list[str]:
    pools = [shipped_pool(pool) for pool in ("styles", "people", "objects")]
    names = [[concept.name for concept in pool] for pool in pools]
    names[-1] += map(plural, names[-1][::3])
    packed = [prompt for each in names for prompt in _packed(context, each)]
    return ["", *context.prompts.introduced(iter([*sentences("fit"), *packed]))]


def _packed(context: FitContext, names: Sequence[str], size: int = _NAMES_IN_A_PROMPT) -> list[str]:
    """Half of the prompts are in lower case."""
    quoted = [context.prompts.quote(name) for name in random.Random(0).sample(names, len(names))]
    prompts = (", ".join(quoted[first : first + size]) for first in range(0, len(names), size))
    return [p.lower() if i % 2 and ":" not in p else p for i, p in enumerate(prompts)]
