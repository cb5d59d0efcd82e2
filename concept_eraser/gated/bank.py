"""Applies any number of erasers to a layer with one fixed sequence of tensor operations."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from ..errors import EraserError
from ..hosts.protocol import Chunk, Site
from .closed_form import EPSILON
from .eraser import Eraser, LayerEdit
from .precision import full_precision

_MAX_SCORES = 2**26
"""Tokens are taken in slices once tokens x concepts x gate rank would pass this."""
_ROUNDING = 1 + 1e-5
"""A step at the window's very edge is inside it, however its noise level was rounded."""


class Applied(NamedTuple):
    eraser: Eraser
    strength: float = 1.0


class Gates(NamedTuple):
    """For each token of [rows, tokens]: the highest gate, and which of the members has it."""

    value: Tensor
    winner: Tensor


Observer = Callable[[Site, Chunk, Gates], None]


class Bank:
    """A `Hook` that edits each token with the one eraser whose gate is highest there.

    The order in which erasers are given makes no difference, not even to rounding.
    """

    def __init__(self, applied: Iterable[Applied]) -> None:
        self.members = _canonical(applied)
        self._positive = _Group(self.members)
        self._negative = _Group([m for m in self.members if m.eraser.edit_negative])

    def waiting(self, noise_level: float) -> Sequence[Applied]:
        """The members whose window has not begun at this noise level."""
        return self.members[self._positive.active(noise_level) :]

    def __call__(self, tokens: Tensor, site: Site, observer: Observer | None = None) -> Tensor:
        parts, changed = list(tokens.chunk(len(site.chunks))), False
        for index, (part, chunk) in enumerate(zip(parts, site.chunks, strict=True)):
            group = self._positive if chunk.conditional else self._negative
            if result := group.edit(part, site):
                parts[index], gates = result
                changed = True
                if observer and chunk.conditional:
                    observer(site, chunk, gates)
        return _joined(parts) if changed else tokens


class _Stack(NamedTuple):
    """One layer's K edits, with lower ranks padded by zeros, which change nothing.

    Everything is measured from `centre`. Tokens have a large common part, and taking it off first
    keeps the expanded form of |x - origin|^2 accurate.
    """

    centre: Tensor  # [D]
    origins: Tensor  # [U, D]: the distinct origins, times -2. Erasers of one kind share theirs.
    origin_norms: Tensor  # [U]
    origin_of: Tensor  # [K]
    basis: Tensor  # [K * gate rank, D]
    basis_offset: Tensor  # [K * gate rank]
    slope: Tensor  # [K]
    intercept: Tensor  # [K]
    strength: Tensor  # [K]
    factors: Tensor  # [K, 2 * edit rank + 1, D]: down, up and bias

    @classmethod
    def of(cls, edits: Sequence[LayerEdit], strengths: Sequence[float]) -> _Stack:
        basis, origin, threshold, slope, down, up, bias = (
            pad_sequence(list(part), batch_first=True) if part[0].ndim == 2 else torch.stack(part)
            for part in zip(*edits, strict=True)
        )
        origins, origin_of = origin.unique(dim=0, return_inverse=True)
        centre = origins.mean(0)
        origins = origins - centre
        return cls(
            centre=centre,
            origins=-2 * origins,
            origin_norms=origins.square().sum(1),
            origin_of=origin_of,
            basis=basis.flatten(0, 1),
            basis_offset=(basis @ (centre - origin)[..., None]).flatten(),
            slope=slope,
            intercept=-slope * threshold,
            strength=torch.tensor(strengths, dtype=slope.dtype),
            factors=torch.cat([down, up, bias[:, None] + (down @ centre)[:, None] @ up], dim=1),
        )

    def like(self, x: Tensor) -> _Stack:
        return _Stack(*(t.to(x) if t.is_floating_point() else t.to(x.device) for t in self))

    def first(self, count: int) -> _Stack:
        """Views of the first erasers' tensors."""
        rows = count * len(self.basis) // len(self.slope)
        return _Stack(
            *(self.centre, self.origins, self.origin_norms, self.origin_of[:count]),
            *(self.basis[:rows], self.basis_offset[:rows], self.slope[:count]),
            *(self.intercept[:count], self.strength[:count], self.factors[:count]),
        )

    def edit(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Edited [T, D] tokens, with each one's gate and winner."""
        centred = x - self.centre
        inside = functional.linear(centred, self.basis, self.basis_offset).square_()
        if len(self.basis) > len(self.slope):
            inside = inside.unflatten(1, (len(self.slope), -1)).sum(2)
        distance = centred.square().sum(1, keepdim=True)
        if len(self.origins) > 1:
            distance = functional.linear(centred, self.origins, self.origin_norms).add_(distance)
            distance = distance.clamp_min_(0).index_select(1, self.origin_of)
        # A score is at most 1. Rounding could make it more, right beside an origin.
        score = inside.div_(distance.add_(EPSILON)).clamp_max_(1)
        # Gates are compared before the sigmoid, which saturates.
        logit, winner = torch.addcmul(self.intercept, score, self.slope).max(1)
        gate = logit.sigmoid_()

        rank = self.factors.shape[1] // 2
        down, up, bias = self.factors.index_select(0, winner).split([rank, rank, 1], dim=1)
        mapped = torch.baddbmm(bias, centred[:, None] @ down.mT, up)[:, 0]
        return x.lerp(mapped, (gate * self.strength[winner])[:, None]), gate, winner


class _Group:
    """Erasers sorted by when they start, so that those in their window are always the first few."""

    def __init__(self, members: Sequence[Applied]) -> None:
        self._members = members
        self._negated_starts = [-m.eraser.start * _ROUNDING for m in members]
        self._stacks: dict[tuple[str, torch.device, torch.dtype, int], _Stack] = {}

    def active(self, noise_level: float) -> int:
        return bisect_right(self._negated_starts, -noise_level)

    def edit(self, tokens: Tensor, site: Site) -> tuple[Tensor, Gates] | None:
        active = self.active(site.noise_level)
        if not active:
            return None
        with full_precision(tokens) as x:
            stack = self._stack(site.layer, x, active)
            slices = x.flatten(0, 1).split(max(1, _MAX_SCORES // len(stack.basis)))
            edited, gate, winner = map(_joined, zip(*map(stack.edit, slices), strict=True))
        shape = tokens.shape[:2]
        return edited.to(tokens.dtype).view_as(tokens), Gates(gate.view(shape), winner.view(shape))

    def _stack(self, layer: str, x: Tensor, active: int) -> _Stack:
        key = (layer, x.device, x.dtype, active)
        if key not in self._stacks:
            if active < len(self._members):
                self._stacks[key] = self._stack(layer, x, len(self._members)).first(active)
            else:
                edits = [m.eraser.layers[layer] for m in self._members]
                self._stacks[key] = _Stack.of(edits, [m.strength for m in self._members]).like(x)
        return self._stacks[key]


def _joined(parts: Sequence[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(list(parts))


def _canonical(applied: Iterable[Applied]) -> tuple[Applied, ...]:
    """Sorted, without those at strength 0. An eraser given twice keeps its higher strength."""

    def order(eraser: Eraser) -> tuple[float, tuple[str, ...], str, str, bool]:
        made = eraser.provenance
        return -eraser.start, eraser.concept.names, made.key, made.created, eraser.edit_negative

    members: list[Applied] = []
    for member in sorted(applied, key=lambda m: (order(m.eraser), -m.strength)):
        if not 0 <= member.strength < math.inf:
            raise EraserError(f"The strength is {member.strength}. Give 0 or more.")
        last = members[-1].eraser if members else None
        repeat = last and order(last) == order(member.eraser) and _same_edits(last, member.eraser)
        if member.strength > 0 and not repeat:
            members.append(member)
    return tuple(members)


def _same_edits(a: Eraser, b: Eraser) -> bool:
    return all(all(map(torch.equal, edit, b.layers[name])) for name, edit in a.layers.items())
