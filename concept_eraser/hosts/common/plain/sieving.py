"""Applies sieves without writing a weight: each layer's delta is added to its output."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from torch import Tensor
from torch.nn import functional

from ....models.protocol import Delta


@contextmanager
def sieved(
    module_of: Callable[[str], Any], deltas: Mapping[str, Delta], reached: set[str] | None = None
) -> Iterator[None]:
    """Each layer joins `reached` as it runs."""
    reached = set() if reached is None else reached

    def hook_for(layer: str, delta: Delta) -> Callable[..., Tensor]:
        factors = [delta] if isinstance(delta, Tensor) else list(delta[::-1])
        ready: dict[Any, list[Tensor]] = {}

        def add(_: Any, inputs: tuple[Tensor], output: Tensor) -> Tensor:
            if (form := (output.device, output.dtype)) not in ready:
                ready[form] = [factor.to(*form) for factor in factors]
            x = inputs[0].to(*form)
            for factor in ready[form]:
                x = functional.linear(x, factor)
            reached.add(layer)
            return output + x.to(output.dtype)

        return add

    with ExitStack() as hooks:
        for layer, delta in deltas.items():
            hook = module_of(layer).register_forward_hook(hook_for(layer, delta), prepend=True)
            hooks.callback(hook.remove)
        yield
