"""Collects the gates of one sampling run, and lays them out on the latent."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ...edits.gated.bank import Gates
from ...errors import EraserError
from ...models.protocol import Area, Chunk, Site

_NAMED = 7
_WORTH_NAMING = 1e-4
_LARGEST_CHANGE = 1e4


@dataclass(frozen=True)
class Heat:
    """A run's gates. Concepts that acted most have a channel each; the rest share the last."""

    labels: Sequence[str]
    layers: Sequence[str]
    levels: Sequence[float]
    cells: dict[tuple[str, int], tuple[Tensor, Tensor, Tensor]]
    """By layer and step: the gate, its channel and the change, each [pictures, h, w].

    A cell is absent before the window.
    """
    mean: Tensor
    """[pictures, channels, H, W] over those cells, at the latent's size."""
    change: Tensor
    """[pictures, H, W]: the mean change over the same cells."""
    frames: int = 1
    """Of a video's latent. Each of them counts as a picture, one video after another."""


class _Part(NamedTuple):
    area: Area
    pictures: slice
    value: Tensor
    winner: Tensor
    change: Tensor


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
        self._seen: dict[tuple[str, int], list[_Part]] = defaultdict(list)

    def observe(self, site: Site, chunk: Chunk, gates: Gates, picture: int | None = None) -> None:
        """The rows are the whole batch, unless they are a tile of one `picture`."""
        if chunk.area is None:
            raise EraserError(
                "Gate Heatmap cannot tell where in the picture this node's tiles lie. Bypass the "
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
        change = gates.value if gates.change is None else gates.change.clamp_max(_LARGEST_CHANGE)
        maps = gates.value.half(), gates.winner.short(), change.half()
        value, winner, change = (each.reshape(-1, *site.grid) for each in maps)
        rows = (
            slice(None)
            if picture is None
            else slice(picture * self.frames, (picture + 1) * self.frames)
        )
        part = _Part(chunk.area, rows, value, winner, change)
        self._seen[site.layer, distances.index(min(distances))].append(part)

    def heat(self, pictures: int, size: tuple[int, int], cell_size: tuple[int, int]) -> Heat:
        """`pictures` is the size of the batch."""
        (labels, channel_of), pictures = self._channels(), pictures * self.frames
        total = torch.zeros(pictures, max(1, len(labels)), *size)
        cells, changes = {}, torch.zeros(pictures, *size)
        for place, parts in self._seen.items():
            value, winner, change = _laid_out(parts, pictures, size)
            changes += change
            channel = channel_of[winner]
            total.scatter_add_(1, channel[:, None], value[:, None])
            small_channel = _resized(channel.float(), cell_size)
            value, change = (_resized(each, cell_size).half() for each in (value, change))
            cells[place] = value, small_channel.byte(), change
        mean, change = (each / max(1, len(cells)) for each in (total, changes))
        return Heat(labels, self.layers, self.levels, cells, mean, change, self.frames)

    def _channels(self) -> tuple[list[str], Tensor]:
        """The channels' labels, and each eraser's channel."""
        names = {name: index for index, name in enumerate(dict.fromkeys(self.concepts))}
        name_of = torch.tensor([names[name] for name in self.concepts], dtype=torch.long)
        activity = torch.zeros(len(names))
        for parts in self._seen.values():
            for _, _, value, winner, _ in parts:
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


def _laid_out(
    parts: Sequence[_Part], pictures: int, size: tuple[int, int]
) -> tuple[Tensor, Tensor, Tensor]:
    """At each place in the latent, the highest gate and change of the prompts that draw there."""
    value, change = torch.zeros(2, pictures, *size)
    winner = torch.zeros(pictures, *size, dtype=torch.long)
    for area, rows, *maps in parts:
        if len(maps[0]) != len(value[rows]):
            raise EraserError(
                "Gate Heatmap cannot tell which picture is which, because another node splits the "
                "batch. Bypass that node, or use a batch size of 1."
            )
        region = (
            rows,
            slice(area.top, area.top + area.height),
            slice(area.left, area.left + area.width),
        )
        new_value, new_winner, new_change = (_spread(t.cpu().float(), area) for t in maps)
        winner[region] = torch.where(new_value >= value[region], new_winner.long(), winner[region])
        value[region] = value[region].maximum(new_value)
        change[region] = change[region].maximum(new_change)
    return value, winner, change


def _spread(grid: Tensor, area: Area) -> Tensor:
    """Each level of a model halves the size, rounding up: a last row or column may overhang."""
    height, width = grid.shape[1:]
    for step in (1, 2, 4, 8, 16, 32):
        if (math.ceil(area.height / step), math.ceil(area.width / step)) == (height, width):
            return _resized(grid, (height * step, width * step))[:, : area.height, : area.width]
    return _resized(grid, (area.height, area.width))


def _resized(grid: Tensor, size: tuple[int, int]) -> Tensor:
    return functional.interpolate(grid[:, None], size, mode="nearest-exact")[:, 0]
