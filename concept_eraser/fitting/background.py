"""The text tokens of prompts about everything else, against which a name's are measured."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from ..concepts.lexicon import sentences
from ..concepts.presets import shipped_pool
from ..concepts.wordings import CARRIERS, plural
from ..edits.gated.name import whitening
from ..edits.gated.name.whitening import Whitening, every_nth
from ..files.shared import Tensors
from .context import FitContext
from .pools import Packs

_IN_A_PROMPT = 16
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
        context.encodings.prepare(shared=[""])
        empty = every_nth(context.tokens.whole(""), self._channels)
        self.whitening = Whitening.of(torch.cat([stored["tokens"].float(), empty]))
        self.prompt_sets = [WhitenedPrompts(prompts, stored, self.whitening)]
        own = [name for concept in context.settings.concepts("pool") for name in concept.names]
        if prompts := Packs(context.host, own[:_MOST_OF_THE_USERS], 1 + len(own) // 40).once:
            self.prompt_sets.append(
                WhitenedPrompts(
                    prompts, context.tokens.cached(prompts, self._channels), self.whitening
                )
            )

    @staticmethod
    def are_cached(context: FitContext) -> bool:
        return context.tokens.are_cached(background_prompts(context), whitening.MOST_CHANNELS)

    def encode(self, prompts: Sequence[str]) -> WhitenedPrompts:
        return WhitenedPrompts(
            prompts, self.context.tokens.of(prompts, self._channels), self.whitening
        )


def background_prompts(context: FitContext) -> list[str]:
    """Where the survey of the pools has packed the same names, its prompts serve here too."""
    names = {pool: [concept.name for concept in shipped_pool(pool)] for pool in CARRIERS}
    surveyed = (
        context.recipe.preset.pool,
        "styles" if context.recipe.kind == "object" else "objects",
    )
    packs = [
        Packs(context.host, own) if pool in surveyed else Packs(context.host, own, _IN_A_PROMPT)
        for pool, own in names.items()
    ]
    packs.append(Packs(context.host, list(map(plural, names["objects"][::3])), _IN_A_PROMPT))
    packed = [prompt for each in packs for prompt in each.once]
    return ["", *context.prompts.introduced(iter([*sentences("fit"), *packed]))]
