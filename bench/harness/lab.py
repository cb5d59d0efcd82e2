"""Draws and judges the demo model's pictures in process, many prompts to a batch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from concept_eraser.demo import judge
from concept_eraser.demo.model import DemoLatent, load
from concept_eraser.hosts.comfyui.host import ComfyHost
from concept_eraser.models.protocol import Hook
from concept_eraser.models.sampling import Sampler

from .cases import Case
from .world import DEMO

SIZE = 24, 24
STEPS = 6
CFG = 3.0
_SEED = 2**60
"""Beyond what `fit_seed` can be, so no fit or check has this noise."""
_BATCH = 10


@dataclass(frozen=True)
class Treatment:
    """What a method does to sampling, and what it cost to make."""

    model: Any = None
    """The demo model with other weights."""
    hook: Hook | None = None
    negative: str = ""
    rewrite: Callable[[str], str] = str
    """What it does to a prompt."""
    rows: int = 0
    replay_seconds: float = 0.0
    identity: str = ""
    """Equal for edits that are the same, if that can be told."""
    notes: tuple[str, ...] = ()


UNEDITED = Treatment()


class Lab:
    cfg, scale, world = CFG, DemoLatent.scale_factor, DEMO

    def __init__(self, parts: Sequence[Any] = ()) -> None:
        """`parts` are another MODEL and CLIP."""
        self.model, self.clip, *_ = parts or load()
        self.host = ComfyHost(self.model, self.clip)
        self._unedited: dict[Case, Tensor] = {}

    def sampler(self, edit: Treatment = UNEDITED, seed: int = _SEED) -> Sampler:
        host = ComfyHost(edit.model, self.clip) if edit.model else self.host
        sigmas = host.sigmas(STEPS)
        return Sampler(host, SIZE, sigmas, self.cfg, seed, lambda _: None, edit.negative)

    @torch.inference_mode()
    def draw(self, cases: Sequence[Case], edit: Treatment, cfg: float = 0.0) -> Tensor:
        """[N, 3, H, W] in 0..1. Batches are always full, as their size changes the rounding."""
        sampler, latents = replace(self.sampler(edit), cfg=cfg or self.cfg), []
        for start in range(0, len(cases), _BATCH):
            batch = cases[start : start + _BATCH]
            padded = [*batch, *[batch[-1]] * (_BATCH - len(batch))]
            noise = sampler.noise(case.seed for case in padded)
            drawn = sampler.denoise(
                [edit.rewrite(case.prompt) for case in padded], noise, edit.hook
            )
            latents.append(drawn[: len(batch)])
        return self.pictures(torch.cat(latents))

    def pictures(self, latents: Tensor) -> Tensor:
        return ((latents[:, :3] / self.scale).clamp(-1, 1) + 1) / 2

    def unedited(self, cases: Sequence[Case]) -> Tensor:
        if new := [case for case in cases if case not in self._unedited]:
            self._unedited.update(zip(new, self.draw(new, UNEDITED), strict=True))
        return torch.stack([self._unedited[case] for case in cases])


def found(cases: Sequence[Case], pictures: Tensor) -> list[tuple[str, bool]]:
    """Each concept that a prompt names, and whether the judge sees it."""
    seen = zip(cases, judge.recognise(pictures), strict=True)
    return [(name, name in labels) for case, labels in seen for name in case.concepts]
