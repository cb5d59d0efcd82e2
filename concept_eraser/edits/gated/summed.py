"""Paired erasers, stacked: text gates pick a prompt's few, and their edits add up."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from .eraser import LinearGate, PairedEdit

_SHUT = -1e30
_SHORTEST = 1e-6


class LinearStack(NamedTuple):
    """K text gates with F forms in all, and U distinct origins."""

    origins: Tensor  # [U, C]
    origin_of: Tensor  # [F]
    directions: Tensor  # [F, C]
    offsets: Tensor  # [F]
    thresholds: Tensor  # [F]
    owners: tuple[int, ...]  # [F]

    @classmethod
    def of(cls, numbered: Mapping[int, LinearGate], device: torch.device) -> LinearStack:
        numbers, gates = list(numbered), list(numbered.values())
        owners = [index for index, gate in enumerate(gates) for _ in range(len(gate.thresholds))]
        origins, origin_of = torch.stack([g.origin for g in gates]).unique(False, True, dim=0)
        directions = torch.cat([gate.directions for gate in gates])
        offsets = -(directions * origins[origin_of[owners]]).sum(1)
        thresholds = torch.cat([gate.thresholds for gate in gates])
        tensors = origins, origin_of[owners], directions, offsets, thresholds
        own = tuple(numbers[owner] for owner in owners)
        return cls(*(tensor.to(device) for tensor in tensors), own)  # type: ignore[call-arg, arg-type]

    def evoked(self, text: Tensor) -> tuple[frozenset[int], ...]:
        """The open gates of each row of [rows, length, C]. It reads back from the device."""
        distance = torch.cdist(text, self.origins[None]).clamp_min_(_SHORTEST)
        scores = functional.linear(text, self.directions, self.offsets)
        peaks = scores.div_(distance.index_select(2, self.origin_of)).amax(1)
        rows = (peaks > self.thresholds).cpu()
        return tuple(
            frozenset(self.owners[i] for i in row.nonzero()[:, 0].tolist()) for row in rows
        )


class SummedStack(NamedTuple):
    """K edits at one layer. The bias is one more rank, whose input is the constant 1."""

    weights: Tensor  # [K + K * (rank + 1), D]: the gates' directions, then `down`
    offsets: Tensor  # [rows, 1, K + K * (rank + 1)]
    up: Tensor  # [K * (rank + 1), D], times the strength
    size: int
    overlaps: Tensor | None  # [K, K]

    @classmethod
    def of(
        cls,
        edits: Sequence[PairedEdit],
        strengths: Sequence[float],
        evoked: Tensor,
        required: Tensor,
        overlaps: Tensor,
        like: Tensor,
    ) -> SummedStack:
        """`evoked` is [rows, K], and `required` says of each edit whether it needs that.

        `overlaps` marks the pairs that erase the same thing, and whose sum would overshoot.
        """
        direction, threshold, strict, down, up, bias = (
            (pad_sequence(list(p), batch_first=True) if p[0].ndim == 2 else torch.stack(p)).float()
            for p in zip(*edits, strict=True)
        )
        down = torch.cat([down, torch.zeros_like(bias)[:, None]], dim=1)
        up = torch.cat([up, bias[:, None]], dim=1) * torch.tensor(strengths)[:, None, None]
        constants = torch.zeros(len(evoked), *down.shape[:2])
        constants[..., -1] = 1
        intercepts = torch.where(evoked, -threshold, torch.where(required, _SHUT, -strict))
        return cls(
            weights=torch.cat([direction, down.flatten(0, 1)]).to(like),
            offsets=torch.cat([intercepts, constants.flatten(1)], dim=1)[:, None].to(like),
            up=up.flatten(0, 1).to(like),
            size=len(edits),
            overlaps=overlaps.to(like) if overlaps.sum() > len(edits) else None,
        )

    def add_to(self, base: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
        """`base` plus the changes for [rows, T, D] tokens, and their gates, [rows, T, K]."""
        projected = functional.linear(x, self.weights).add_(self.offsets)
        gates = projected[..., : self.size].sigmoid()
        if self.overlaps is not None:
            gates = gates / (gates @ self.overlaps).clamp_min_(1)
        amounts = projected[..., self.size :].unflatten(2, (self.size, -1)) * gates[..., None]
        edited = torch.addmm(base.flatten(0, 1), amounts.flatten(2).flatten(0, 1), self.up)
        return edited.view_as(x), gates
