"""Counts a fit's work from outside it, with hooks on a ComfyUI model's own networks."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import comfy.sd1_clip


@dataclass
class Costs:
    """What went through the denoiser and the text encoders."""

    rows: int = 0
    weighted_rows: float = 0.0
    """Each counts by its latent's area over that of the size which was given."""
    calls: int = 0
    chunks: int = 0
    tokens: int = 0
    """These three are of whichever encoder had most, if a model has several."""
    swaps: int = 0
    """How often work passed from the encoders to the denoiser, or back."""


@contextmanager
def counted(model: Any, clip: Any, size: tuple[int, int]) -> Iterator[Costs]:
    """A single layer's replay counts as the denoiser's turn too, since it must be loaded."""
    costs, turns, by_encoder = Costs(), list[str](), dict[Any, Costs]()

    def turn(network: str) -> None:
        costs.swaps += bool(turns) and turns != [network]
        turns[:] = [network]

    def denoised(_: Any, inputs: Any, output: Any) -> None:
        costs.rows += len(output)
        costs.weighted_rows += len(output) * output.shape[-2:].numel() / (size[0] * size[1])

    def encoded(encoder: Any, inputs: Any) -> None:
        turn("encoder")
        own, (rows,) = by_encoder.setdefault(encoder, Costs()), inputs
        own.calls, own.chunks = own.calls + 1, own.chunks + len(rows)
        own.tokens += sum(map(len, rows))
        for name in ("calls", "chunks", "tokens"):
            setattr(costs, name, max(getattr(costs, name), getattr(own, name)))

    denoiser = model.model.diffusion_model
    with ExitStack() as hooks:
        hooks.enter_context(denoiser.register_forward_hook(denoised))
        for name, module in denoiser.named_modules():
            if module is denoiser or name.endswith("attn2.to_q"):
                hooks.enter_context(module.register_forward_pre_hook(lambda *_: turn("denoiser")))
        for module in clip.cond_stage_model.modules():
            if isinstance(module, comfy.sd1_clip.SDClipModel):
                hooks.enter_context(module.register_forward_pre_hook(encoded))
        yield costs
