"""Shows a network's image tokens to a `Hook`, through torch's own forward hooks."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch import Tensor

from .families import Architecture
from .protocol import Chunk, Hook, Site
from .unet import grid_of


@dataclass
class Call:
    """One pass through a denoiser."""

    size: tuple[int, int]
    """The latent's height and width."""
    noise_level: float
    chunks: tuple[Chunk, ...]


@contextmanager
def tapped(
    architecture: Architecture, modules: Mapping[str, Any], hook: Hook, call: Callable[[], Call]
) -> Iterator[None]:
    """`modules` are the architecture's layers, and `call` describes the pass that is running."""
    with ExitStack() as hooks:
        for layer in architecture.layers:
            tap = partial(_cross_attention, layer, hook, call)
            hooks.callback(modules[layer].register_forward_hook(tap, with_kwargs=True).remove)
        yield


def _cross_attention(
    layer: str, hook: Hook, call: Callable[[], Call], _: Any, args: Any, named: Any, tokens: Tensor
) -> Tensor:
    inputs, now = [*args, None, None], call()
    queries = named.get("x", named.get("hidden_states", inputs[0]))
    text = named.get("context", named.get("encoder_hidden_states", inputs[1]))
    grid = grid_of(now.size, tokens.shape[1])
    return hook(tokens, Site(layer, grid, now.noise_level, now.chunks, queries, text))
