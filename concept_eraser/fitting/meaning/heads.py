"""Fits the probe of a UNet's heads. After a first look at the layers, it runs only the encoder."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from ...edits.gated.meaning.gate import HeadProbe, attended
from ...files.shared import Tensors
from ...models.batches import random_token
from ...models.protocol import Heads
from ..context import FitContext
from ..faults import not_finite
from ..queries import sample_queries
from .discriminant import Leeway, Responses, discriminant

MOST_HEADS, PROBE_HEADS = 256, 32
"""Of a model, those that text moves most are kept. A probe has those that its concept moves."""
_QUERIES = 256
_STRANGERS, _RANDOM_TOKENS = 128, 4


class HeadResponses:
    """What a UNet's heads take from any text. It is a small, differentiable part of the model."""

    rows = 2

    def __init__(self, context: FitContext, prompts: Sequence[str]) -> None:
        """`prompts` are the background."""
        self._context, self.prompts = context, prompts
        what = ["heads", context.recipe.size, MOST_HEADS]
        stored = context.cache.get(what, prompts, lambda: _read(context, prompts))
        self.heads = Heads(stored["keys"].float(), stored["values"].float())
        self.background, generator = stored["background"], torch.Generator().manual_seed(0)
        texts = [t.float() for t in context.tokens.for_gates(prompts, cached=True)[:_STRANGERS]]
        for text in texts:
            text[-_RANDOM_TOKENS:] = random_token(text, generator)
        self.strangers = taken(self.heads, texts)

    def of(self, prompts: Sequence[str]) -> Tensor:
        return taken(self.heads, self._context.tokens.for_gates(prompts))

    def scores(self, probe: HeadProbe, prompts: Sequence[str]) -> Tensor:
        return torch.stack(
            [probe.score(t.float()) for t in self._context.tokens.for_gates(prompts)]
        )

    def probe(self, rows: Responses, leeway: Leeway) -> HeadProbe | None:
        change = (rows.named - rows.unnamed).mean(0)
        whole = discriminant(rows.each(lambda each: each.flatten(1)), leeway.ridge)
        worth = (whole.direction.view_as(change) * change).sum(1)
        best = worth.topk(min(PROBE_HEADS, len(worth))).indices.sort().values
        found = discriminant(rows.each(lambda each: each[:, best].flatten(1)), leeway.ridge)
        if (cut := leeway.cut(found.spread)) is None:
            return None
        values = (found.direction.view(len(best), 1, -1) @ self.heads.values[best])[:, 0]
        gain, offset = values.abs().max(), found.direction @ found.centre
        keys, values = self.heads.keys[best].half(), (values / gain).half()
        return HeadProbe(keys, values, gain, offset, cut, cut.clone())


def taken(heads: Heads, texts: Sequence[Tensor]) -> Tensor:
    """[texts, heads, head's width]."""
    seen = torch.stack([attended(text.float(), heads.keys) for text in texts], dim=2)
    return (heads.values @ seen).permute(2, 0, 1)


def _read(context: FitContext, prompts: Sequence[str]) -> Tensors:
    host, texts = context.host, context.tokens.for_gates(prompts, cached=True)
    context.encodings.prepare(shared=[""])
    sampler = context.sampler(2, 0, shared=True)
    queries = sample_queries(replace(sampler, sigmas=host.sigmas(2), cfg=1.0), [""], _QUERIES)
    kept: list[tuple[Tensor, Tensor, Tensor]] = []
    with host.running(sampler.size, None) as denoiser:
        for layer, own in queries.items():
            context.rows.check_in()
            keys, values = (part.half().float() for part in denoiser.heads(layer, own))
            rows = taken(Heads(keys, values), texts)
            if not rows.isfinite().all():
                raise not_finite(layer)
            kept += zip(keys.half(), values.half(), rows.transpose(0, 1), strict=True)
            kept = sorted(kept, key=lambda head: -float(head[2].var(0).sum()))[:MOST_HEADS]
    widest = max(len(values) for _, values, _ in kept)
    return {
        "keys": torch.stack([keys for keys, _, _ in kept]),
        "values": torch.stack([functional.pad(v, (0, 0, 0, widest - len(v))) for _, v, _ in kept]),
        "background": torch.stack(
            [functional.pad(rows, (0, widest - rows.shape[1])) for _, _, rows in kept], dim=1
        ),
    }
