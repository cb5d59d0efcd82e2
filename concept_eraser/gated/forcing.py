"""The paired fit's tokens on a transformer, whose layers cannot be replayed one at a time.

Joint attention rewrites the text at every layer, so each wording takes a whole pass. The pass with
the concept is forced: after each layer it goes on with the image tokens of the pass without. Every
layer is so measured as it will work, with the layers before it already edited.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..hosts.protocol import Conditioning, Denoiser, Site
from ..sampling import Sampler
from . import regression
from .eraser import PairedEdit
from .precision import full_precision
from .statistics import not_finite, unseen_layers

WIDTH = 128
"""Wider layers are fitted in a subspace of this many dimensions."""
PASSES = 3
_TOKENS = 4096
"""At each layer, however many wordings share them."""
_PILOT = 256
"""So many are kept whole, until they give the subspace."""

_ENCODED_AT_ONCE = 12
"""Wordings. Each round may swap the text encoder and the denoiser on a small card."""


class State(NamedTuple):
    x: Tensor
    sigma: float


class Sample:
    """One layer's tokens on the CPU: with the concept, with its mapping, and with another name."""

    def __init__(self) -> None:
        self._parts: list[Tensor] = []
        self._basis: Tensor | None = None

    def add(self, tokens: Tensor) -> None:
        """[3, N, D]."""
        self._parts.append(tokens if self._basis is None else self._projected(tokens))
        wide = self._basis is None and tokens.shape[2] > WIDTH
        if wide and sum(part.shape[1] for part in self._parts) >= _PILOT:
            pilot = torch.cat(self._parts, dim=1)
            self._basis = _subspace(pilot)
            self._parts = [self._projected(pilot)]

    def solve(self, rank: int) -> PairedEdit:
        with full_precision(torch.cat(self._parts, dim=1)) as (target, mapped, others):
            edit = regression.solve(target, mapped, torch.cat([mapped, others]), rank)
            if self._basis is None:
                return edit
            parts = {name: getattr(edit, name) for name in ("direction", "down", "up", "bias")}
            return edit._replace(**{n: (t.float() @ self._basis).to(t) for n, t in parts.items()})

    def _projected(self, tokens: Tensor) -> Tensor:
        with full_precision(tokens) as x:
            return x @ self._basis.T  # type: ignore[union-attr]


def _subspace(pilot: Tensor) -> Tensor:
    """Half is where the concept moves the tokens, and half where they vary anyway."""
    with full_precision(pilot) as (target, mapped, _):
        spreads = mapped - target, target - target.mean(0)
        axes = [torch.linalg.svd(each, full_matrices=False).Vh[: WIDTH // 2] for each in spreads]
        return torch.linalg.qr(torch.cat(axes).T).Q.T.contiguous()


def visited_states(sampler: Sampler, prompts: Sequence[str]) -> list[State]:
    """The latent of each picture at each step."""
    states: list[State] = []

    def note(_: Denoiser, x: Tensor, sigma: float, clean: Tensor) -> Tensor:
        states.extend(State(row, sigma) for row in x.split(1))
        return clean

    encoded = [sampler.host.encode(prompt) for prompt in prompts]
    sampler.draw(encoded, sampler.noise(range(len(prompts))), steer=note)
    return states


class _Tape:
    """One layer's output on the CPU, in 8 bits a number: all of Flux's take 0.7 GB."""

    def __init__(self, like: Tensor) -> None:
        self._codes = torch.empty(like.shape, dtype=torch.uint8)

    def write(self, tokens: Tensor) -> None:
        low, high = tokens.amin(1, keepdim=True).float(), tokens.amax(1, keepdim=True).float()
        self._low, self._step = low, ((high - low) / 255).clamp_min(1e-20)
        self._codes.copy_((tokens - low).div_(self._step).round_().byte())

    def read(self, like: Tensor) -> Tensor:
        return self._codes.to(like.device).float().mul_(self._step).add_(self._low).to(like.dtype)


class _Passes:
    """A `Hook`. Both passes of a pair go on from the tape, so its rounding makes no difference."""

    def __init__(self, count: int) -> None:
        self._count, self._generator = count, torch.Generator().manual_seed(0)
        self._role = ""
        self._tapes: dict[str, _Tape] = {}
        self._places: dict[str, Tensor] = {}
        self._kept: dict[str, dict[str, Tensor]] = defaultdict(dict)

    def __call__(self, tokens: Tensor, site: Site) -> Tensor:
        if site.layer not in self._places:
            places = torch.randint(tokens.shape[1], [self._count], generator=self._generator)
            self._places[site.layer] = places.to(tokens.device)
        self._kept[site.layer][self._role] = tokens[0, self._places[site.layer]].cpu()
        if self._role == "mapped":
            if site.layer not in self._tapes:
                self._tapes[site.layer] = _Tape(tokens)
            self._tapes[site.layer].write(tokens)
        taped = self._role != "other" and site.layer in self._tapes
        return self._tapes[site.layer].read(tokens) if taped else tokens

    def run(
        self, denoise: Denoiser, state: State, prompts: Sequence[Conditioning]
    ) -> dict[str, Tensor]:
        """Each layer's [3, N, D], for a target, a mapped and another prompt."""
        roles = dict(zip(("target", "mapped", "other"), prompts, strict=True))
        self._places, self._kept = {}, defaultdict(dict)
        for self._role in ("mapped", "target", "other"):
            denoise(state.x, state.sigma, [roles[self._role]], conditional=True)
        whole = {layer: kept for layer, kept in self._kept.items() if len(kept) == PASSES}
        return {layer: torch.stack([kept[r] for r in roles]) for layer, kept in whole.items()}


def forced_edits(
    sampler: Sampler,
    states: Sequence[State],
    wordings: Sequence[Sequence[str]],
    rank: int,
    encode: Callable[[str], Conditioning],
) -> dict[str, PairedEdit]:
    """Each of `wordings` is a target, a mapped and another prompt."""
    host, passes = sampler.host, _Passes(math.ceil(_TOKENS / len(wordings)))
    samples = {layer: Sample() for layer in host.architecture.layers}
    waiting = _shuffled(states)
    for start in range(0, len(wordings), _ENCODED_AT_ONCE):
        encoded = [list(map(encode, each)) for each in wordings[start : start + _ENCODED_AT_ONCE]]
        with host.running(sampler.size, passes) as denoise:
            for prompts in encoded:
                seen = passes.run(denoise, next(waiting), prompts)
                if unseen := samples.keys() - seen.keys():
                    raise unseen_layers(unseen)
                for layer, tokens in seen.items():
                    if not tokens.isfinite().all():
                        raise not_finite(layer)
                    samples[layer].add(tokens)
                sampler.on_rows(PASSES)
    return {layer: sample.solve(rank) for layer, sample in samples.items()}


def _shuffled(states: Sequence[State]) -> Iterator[State]:
    generator = torch.Generator().manual_seed(0)
    while True:
        yield from (states[i] for i in torch.randperm(len(states), generator=generator).tolist())
