"""Collects the gates of one sampling run, and lays them out on the latent."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from ...edits.gated.bank import Gates
from ...errors import EraserError
from ...models.protocol import Area, Chunk, Site

_NAMED = 7
_WORTH_NAMING = 1e-4


@dataclass(frozen=True)
class Heat:
    """A run's gates. Concepts that acted most have a channel each; the rest share the last."""

    labels: Sequence[str]
    layers: Sequence[str]
    levels: Sequence[float]
    cells: dict[tuple[str, int], tuple[Tensor, Tensor]]
    """By layer and step: the gate and its channel, [pictures, h, w]. Absent before the window."""
    mean: Tensor
    """[pictures, channels, H, W] over those cells, at the latent's size."""
    frames: int = 1
    """Of a video's latent. Each of them counts as a picture, one video after another."""


class Recording:
    """The gates of one run, which a bank gives to `observe`. They stay on their device."""

    def __init__(
        self,
        concepts: Sequence[str],
        layers: Sequence[str],
        levels: Sequence[float],
        frames: int = 1,
    ) -> None:
        self.concepts, self.layers, self.levels, self.frames = concepts, layers, levels, frames
        self._seen: dict[tuple[str, int], list[tuple[Area, Gates]]] = defaultdict(list)

    def observe(self, site: Site, chunk: Chunk, gates: Gates) -> None:
        if chunk.area is None:
            raise EraserError(
                "Gate Heatmap cannot tell where in the picture this model's tiles lie. Bypass the "
                "tiling node to see a heatmap. The eraser itself works with tiles."
            )
        if gates.value.shape[1] != self.frames * math.prod(site.grid):
            raise EraserError(
                "Gate Heatmap cannot tell which frame is which, because another node splits the "
                "video, as context windows do. Bypass that node to see a heatmap. The eraser "
                "itself works with it."
            )
        # Steps are told by noise level, since some samplers call the model twice in one.
        distances = [abs(math.atan(level) - math.atan(site.noise_level)) for level in self.levels]
        small = Gates(
            *(t.reshape(-1, *site.grid) for t in (gates.value.half(), gates.winner.short()))
        )
        self._seen[site.layer, distances.index(min(distances))].append((chunk.area, small))

    def heat(self, pictures: int, size: tuple[int, int], cell_size: tuple[int, int]) -> Heat:
        """`pictures` is the size of the batch."""
        (labels, channel_of), pictures = self._channels(), pictures * self.frames
        total = torch.zeros(pictures, max(1, len(labels)), *size)
        cells = {}
        for place, parts in self._seen.items():
            value, winner = _laid_out(parts, pictures, size)
            channel = channel_of[winner]
            total.scatter_add_(1, channel[:, None], value[:, None])
            small_channel = _resized(channel.float(), cell_size)
            cells[place] = _resized(value, cell_size).half(), small_channel.byte()
        mean = total / max(1, len(cells))
        return Heat(labels, self.layers, self.levels, cells, mean, self.frames)

    def _channels(self) -> tuple[list[str], Tensor]:
        """The channels' labels, and each eraser's channel."""
        names = {name: index for index, name in enumerate(dict.fromkeys(self.concepts))}
        name_of = torch.tensor([names[name] for name in self.concepts], dtype=torch.long)
        activity = torch.zeros(len(names))
        for parts in self._seen.values():
            for _, (value, winner) in parts:
                shares = value.cpu().float().flatten() / value.numel() / len(self._seen)
                activity.index_add_(0, name_of[winner.cpu().long().flatten()], shares)
        ranked = activity.argsort(descending=True, stable=True)[:_NAMED]
        if len(names) > _NAMED:
            ranked = ranked[activity[ranked] > _WORTH_NAMING]
        ranked = ranked.sort().values  # So that a concept keeps its colour from run to run.
        channel_of_name = torch.full((len(names),), len(ranked))
        channel_of_name[ranked] = torch.arange(len(ranked))
        labels = [list(names)[index] for index in ranked.tolist()]
        if others := len(names) - len(ranked):
            labels.append(f"{others:,} other concept{'s' * (others > 1)}")
        return labels, channel_of_name[name_of]


def _laid_out(parts: Sequence[tuple[Area, Gates]], pictures: int, size: tuple[int, int]) -> Gates:
    """At each place in the latent, the highest gate of the prompts that draw there."""
    value = torch.zeros(pictures, *size)
    winner = torch.zeros(pictures, *size, dtype=torch.long)
    for area, gates in parts:
        if len(gates.value) != pictures:
            raise EraserError(
                "Gate Heatmap cannot tell which picture is which, because another node splits the "
                "batch. Bypass that node, or use a batch size of 1."
            )
        region = (
            ...,
            slice(area.top, area.top + area.height),
            slice(area.left, area.left + area.width),
        )
        new_value, new_winner = (_spread(t.cpu().float(), area) for t in gates)
        winner[region] = torch.where(new_value >= value[region], new_winner.long(), winner[region])
        value[region] = value[region].maximum(new_value)
    return Gates(value, winner)


def _spread(grid: Tensor, area: Area) -> Tensor:
    """Each level of a model halves the size, rounding up: a last row or column may overhang."""
    height, width = grid.shape[1:]
    for step in (1, 2, 4, 8, 16, 32):
        if (math.ceil(area.height / step), math.ceil(area.width / step)) == (height, width):
            return _resized(grid, (height * step, width * step))[:, : area.height, : area.width]
    return _resized(grid, (area.height, area.width))


def _resized(grid: Tensor, size: tuple[int, int]) -> Tensor:
    return functional.interpolate(grid[:, None], size, mode="nearest-exact")[:, 0]
