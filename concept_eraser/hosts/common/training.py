"""What the hosts' differentiable networks share."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from ...errors import EraserError
from ...models.memory import out_of_memory
from ...models.protocol import Addition

LARGE = 100_000_000
"""Parameters."""
_BLOCK = re.compile(r"((transformer|double|single|joint)_blocks|resnets)\.\d+$")


@contextmanager
def adding(module_of: Callable[[str], Any], additions: Mapping[str, Addition]) -> Iterator[None]:
    with ExitStack() as hooks:
        for layer, addition in additions.items():
            hooks.callback(module_of(layer).register_forward_hook(partial(_add, addition)).remove)
        yield


def recompute_if_large(network: Any) -> None:
    """Have a private network's blocks recomputed for the backward pass, instead of kept."""
    if sum(weight.numel() for weight in network.parameters()) < LARGE:
        return
    for path, module in network.named_modules():
        if _BLOCK.search(path) or type(module).__name__ == "ResBlock":
            module.forward = partial(_recomputed, module.forward)


@contextmanager
def advice_on_memory() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not out_of_memory(error):
            raise
        raise EraserError(
            "There is not enough memory to train a sieve at this size, and nothing was saved for "
            "this concept. Fit at a smaller size, close other programs that use the GPU, or fit a "
            "gated eraser, which needs no training."
        ) from None


def _add(addition: Addition, layer: Any, inputs: tuple[Tensor], output: Tensor) -> Tensor:
    product = output if layer.bias is None else output - layer.bias.to(output)
    return output + addition(inputs[0], product).to(output.dtype)


def _recomputed(forward: Any, *inputs: Any, **options: Any) -> Any:
    if not torch.is_grad_enabled():
        return forward(*inputs, **options)

    def copied(value: Any) -> Any:
        return value.clone() if isinstance(value, Tensor) else value

    def on_copies(*inputs: Any) -> Any:
        """Some hosts' blocks add to their inputs in place, and those are needed again."""
        return forward(*map(copied, inputs), **{n: copied(v) for n, v in options.items()})

    return checkpoint(on_copies, *inputs, use_reentrant=False)
