"""Chooses the few layers that a sieve trains. The score is ours: the paper's was not available."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torch

from ...concepts.settings import ALL, CROSS_ATTENTION, QUERY_AND_KEY
from ...edits.sieve.sieve import Change
from ...errors import EraserError
from ...models.families import Transformer
from ...models.protocol import Network
from ...models.transformer import matching
from ..training.passes import Example, backpropagate

_MARKS = {ALL: ("",), CROSS_ATTENTION: (".attn2.",), QUERY_AND_KEY: ("attn2.to_q", "attn2.to_k")}
_SKETCH_RANK = 8
_AT_ONCE = 2


def in_space(layers: Sequence[str], space: str, declared: Transformer | None = None) -> list[str]:
    if declared and declared.trainable and space != ALL:
        if space == QUERY_AND_KEY:
            raise EraserError(
                "A transformer's queries and keys are fused with its values, so they cannot be "
                f"searched alone. Set search_space to '{ALL}' or '{CROSS_ATTENTION}'."
            )
        return matching(layers, [declared.text_reader, *declared.trainable.attention])
    return [layer for layer in layers if any(mark in layer for mark in _MARKS[space])]


def layer_scores(
    network: Network,
    layers: Sequence[str],
    pairs: Sequence[tuple[Example, Example]],
    on_rows: Callable[[int], None],
) -> dict[str, float]:
    """The norm of the difference between the two sets' gradients, over that of the weight.

    Each gradient is seen through a random projection, which keeps its norm at little memory.
    """
    generator, sketches = torch.Generator().manual_seed(0), {}
    for layer in layers:
        outputs, inputs = network.weight(layer).shape
        down = torch.randn(_SKETCH_RANK, inputs, generator=generator) / _SKETCH_RANK**0.5
        parts = torch.zeros(outputs), torch.zeros(outputs, _SKETCH_RANK), down
        sketches[layer] = Change(*(part.to(network.device) for part in parts))
        sketches[layer].up.requires_grad_()
    for start in range(0, len(pairs), _AT_ONCE):
        concept, negated = zip(*pairs[start : start + _AT_ONCE], strict=True)
        backpropagate(network, concept, sketches)
        backpropagate(network, [e._replace(weight=-e.weight) for e in negated], sketches)
        on_rows(2 * len(concept))
    return {
        layer: float(torch.norm(sketch.up.grad) / network.weight(layer).float().norm())
        for layer, sketch in sketches.items()
    }
