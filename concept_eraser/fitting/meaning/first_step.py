"""Fits the probe of a transformer's response, which only a pass through the denoiser can give."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from ...edits.gated.meaning.gate import ResponseProbe
from ...edits.gated.meaning.response import ResponseRecorder
from ...models.batches import random_token, with_tokens
from ...models.protocol import Conditioning
from ...models.sampling import Sampler
from ..context import FitContext
from ..faults import not_finite
from .discriminant import Leeway, Responses, discriminant

STEPS = 4
_MOST_PROMPTS, _STRANGERS, _RANDOM_TOKENS = 96, 64, 4
_AT_ONCE, _REMEMBERED = 16, 1024
_QUIET = 0.25
"""No channel counts as steadier than this share of the median one."""
_ROOM = 1.25


class FirstResponses:
    """What a transformer makes of any text in its first step. Each prompt costs a row."""

    rows = _MOST_PROMPTS + _STRANGERS
    """What the background costs, once for a model."""

    def __init__(self, context: FitContext, prompts: Sequence[str]) -> None:
        """The background is some of `prompts`."""
        self._sampler, shared = context.sampler(STEPS, 0), context.sampler(STEPS, 0, shared=True)
        self.prompts = prompts[:: 1 + (len(prompts) - 1) // _MOST_PROMPTS]
        host, generator = context.host, torch.Generator().manual_seed(0)
        self._latest: dict[str, Tensor] = {}

        def strange(encoded: Conditioning) -> Conditioning:
            token = random_token(host.text_tokens(encoded), generator)
            return with_tokens(encoded, token.expand(_RANDOM_TOKENS, -1))

        def compute() -> dict[str, Tensor]:
            context.encodings.prepare(shared=self.prompts)
            some = [prompt for prompt in self.prompts if len(prompt.split()) > _RANDOM_TOKENS]
            return {
                "background": first_responses(shared, self.prompts),
                "strangers": first_responses(shared, some[:_STRANGERS], strange),
            }

        stored = context.cache.get(["responses", shared.size, shared.sigmas[0]], prompts, compute)
        self.background, self.strangers = stored["background"], stored["strangers"]

    def of(self, prompts: Sequence[str]) -> Tensor:
        if len(self._latest) > _REMEMBERED:
            self._latest.clear()
        if new := [prompt for prompt in dict.fromkeys(prompts) if prompt not in self._latest]:
            self._latest.update(zip(new, first_responses(self._sampler, new), strict=True))
        return torch.stack([self._latest[prompt] for prompt in prompts])

    def scores(self, probe: ResponseProbe, prompts: Sequence[str]) -> Tensor:
        return probe.score(self.of(prompts))

    def probe(self, rows: Responses, leeway: Leeway) -> ResponseProbe | None:
        """Each channel is measured by its own spread, since a few of a transformer's are huge."""
        spread, centre = rows.others.std(0), rows.others.mean(0)
        scale = 1 / spread.clamp_min(_QUIET * spread.median() + 1e-12)
        farthest = ((torch.cat([rows.others, rows.named]) - centre) * scale).norm(dim=1).max()
        scale = scale / (_ROOM * farthest).clamp_min(1e-12)
        found = discriminant(rows.each(lambda each: each * scale), leeway.ridge)
        cut = leeway.cut(found.spread)
        return None if cut is None else ResponseProbe(found.direction, centre, scale, cut)


def first_responses(
    sampler: Sampler,
    prompts: Sequence[str],
    change: Callable[[Conditioning], Conditioning] | None = None,
) -> Tensor:
    """[prompts, features], each from the noise of its place."""
    one_step = sampler.first_step()
    recorder = ResponseRecorder(sampler.host.architecture.layers)
    for start in range(0, len(prompts), _AT_ONCE):
        encoded = sampler.encoded(prompts[start : start + _AT_ONCE])
        encoded = list(map(change, encoded)) if change else encoded
        one_step.draw(encoded, one_step.noise(range(start, start + len(encoded))), recorder)
    if not (responses := torch.stack(recorder.responses)).isfinite().all():
        raise not_finite("its first step")
    return responses
