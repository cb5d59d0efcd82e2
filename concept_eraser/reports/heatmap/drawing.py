"""Turns a recording into an overlay, a grid of layers by steps, and a mask."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from itertools import cycle, pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor
from torch.nn import functional

from .recording import Heat, Recording

# Okabe and Ito's palette, which colour-blind readers can tell apart, and white for "others".
COLOURS = torch.tensor(
    [
        (230, 159, 0), (86, 180, 233), (204, 121, 167), (0, 158, 115),
        (240, 228, 66), (213, 94, 0), (0, 114, 178), (255, 255, 255),
    ]
) / 255  # fmt: skip
PAGE, TEXT = (38, 38, 42), (230, 230, 230)
_CELL, _GAP, _LINE, _MARGIN, _LABELS, _SCALE = 48, 3, 20, 12, 96, 160
_MAX_COLUMNS, _NO_CHANGE = 25, 1e-3
# Those that cover Chinese, Japanese and Korean come first.
_FONTS = ("msyh.ttc", "Arial Unicode.ttf", "NotoSansCJK-Regular.ttc", "arial.ttf", "DejaVuSans.ttf")


class Heatmap(NamedTuple):
    """The three pictures of where a run's gates opened."""

    overlay: Tensor  # [pictures, H, W, 3]
    grid: Tensor  # [pictures, height, width, 3]: of a video, one for each frame of its latent
    mask: Tensor  # [pictures, H, W]


def draw_heatmap(recording: Recording, pictures: Tensor, latent_size: tuple[int, int]) -> Heatmap:
    """`pictures` are the run's results, [N, H, W, 3] in 0..1."""
    return draw_heat(heat_of(recording, len(pictures), latent_size), pictures)


def heat_of(recording: Recording, pictures: int, latent_size: tuple[int, int]) -> Heat:
    return recording.heat(pictures, latent_size, cell_size(latent_size))


def cell_size(latent_size: Sequence[int]) -> tuple[int, int]:
    height, width = (max(1, round(side * _CELL / max(latent_size))) for side in latent_size)
    return height, width


def peak_of(heat: Heat) -> float:
    """The largest change at any layer and step."""
    return max([_NO_CHANGE, *(float(change.max()) for _, _, change in heat.cells.values())])


def frames_drawn(heat: Heat, pictures: int) -> list[range]:
    """Which of so many decoded pictures each of the heat's became.

    A video's first latent frame is one frame, and the others share the rest evenly.
    """
    length = pictures * heat.frames // len(heat.mean)
    ends = [1 + frame * (length - 1) // max(1, heat.frames - 1) for frame in range(heat.frames)]
    starts = range(0, pictures, length)
    return [range(start + a, start + b) for start in starts for a, b in pairwise([0, *ends])]


def frame_numbers(heat: Heat, pictures: int) -> list[str]:
    """For each frame of a video's latent: `1`, `2-5`, and so on. A still picture has none."""
    drawn = frames_drawn(heat, pictures)[: heat.frames] if heat.frames > 1 else []
    return [f"{own.start + 1}-{own.stop}" if len(own) > 1 else str(own.stop) for own in drawn]


def draw_heat(heat: Heat, pictures: Tensor) -> Heatmap:
    overlay, mask = torch.empty(pictures.shape), torch.empty(pictures.shape[:3])
    changes = heat.change / heat.change.max().clamp_min(_NO_CHANGE)
    for *small, own in zip(
        heat.mean, changes[:, None], frames_drawn(heat, len(pictures)), strict=True
    ):
        mean, change = (
            functional.interpolate(t[None], pictures.shape[1:3], mode="bilinear") for t in small
        )
        frames, gate = slice(own.start, own.stop), mean.sum(1).clamp(0, 1)
        opacity = 0.8 * change[:, 0, ..., None]
        # Dim and grey, the picture cannot be mistaken for a concept's colour.
        backdrop = 0.6 * pictures[frames].mean(3, keepdim=True)
        overlay[frames], mask[frames] = backdrop.lerp(COLOURS[mean.argmax(1)], opacity), gate
    numbers, peak = cycle(frame_numbers(heat, len(pictures)) or [""]), peak_of(heat)
    grids = [_grid(heat, picture, next(numbers), peak) for picture in range(len(heat.mean))]
    return Heatmap(overlay, torch.stack(grids) / 255, mask)


def _grid(heat: Heat, picture: int, frames: str, peak: float) -> Tensor:
    height, width = cell_size(heat.mean.shape[2:])
    columns = min(len(heat.levels), _MAX_COLUMNS)
    steps = np.linspace(0, len(heat.levels) - 1, columns).round().astype(int).tolist()
    across, down = max(width, 36) + _GAP, max(height, 16) + _GAP
    left, top = _MARGIN + _LABELS, _MARGIN + _LINE * (len(heat.labels) + 4)
    size = max(left + across * columns, 560) + _MARGIN, top + down * len(heat.layers) + _MARGIN
    page = Image.new("RGB", size, PAGE)
    _legend(page, heat, picture, peak)
    if frames:
        _write(page, _MARGIN, top - 3 * _LINE, f"frame{'s' * ('-' in frames)} {frames}")

    _write(page, _MARGIN, top - 2 * _LINE, "step")
    _write(page, _MARGIN, top - _LINE, "noise level")
    for column, step in enumerate(steps):
        level = heat.levels[step]
        _write(page, left + across * column, top - 2 * _LINE, str(step + 1))
        _write(
            page,
            left + across * column,
            top - _LINE,
            f"{level:.{2 - (level >= 10) - (level >= 100)}f}",
        )
    for row, layer in enumerate(heat.layers):
        _write(page, _MARGIN, top + down * row + (down - _LINE) // 2, short_name(layer))
        for column, step in enumerate(steps):
            if cell := heat.cells.get((layer, step)):
                _, channel, change = (t[picture] for t in cell)
                colours = COLOURS[channel.long()] * (change.float() / peak).sqrt()[..., None]
                page.paste(to_image(colours), (left + across * column, top + down * row))
    return torch.from_numpy(np.array(page))


def _legend(page: Image.Image, heat: Heat, picture: int, peak: float) -> None:
    title = "How much the eraser changed each place, by layer and step. Blank is before it begins."
    _write(page, _MARGIN, _MARGIN, title if heat.labels else "No eraser is on: the strength is 0.")
    ramp = torch.linspace(0, 1, _SCALE).sqrt()[None, :, None].expand(_LINE - 6, -1, 1)
    left = _MARGIN + _LABELS
    for channel, label in enumerate(heat.labels):
        y = _MARGIN + _LINE * (channel + 1)
        share = float(heat.mean[picture, channel].mean())
        _write(page, left - 48, y, "none")
        page.paste(to_image(ramp * COLOURS[channel]), (left, y + 2))
        _write(page, left + _SCALE + 6, y, f"{peak:.0%}    {label[:32]}, acting on {share:.0%}")


def short_name(layer: str) -> str:
    """`input_blocks.4.1.transformer_blocks.2.attn2` is `input 4.2`."""
    if not layer.endswith("attn2") and (
        block := re.match(r"([a-z]+?)s?(_blocks)?\.(\d+)\.", layer)
    ):
        return f"{block[1].replace('transformer', 'block')} {block[3]}"
    return (
        re.sub(r"\.\d+\.transformer_blocks(\.\d+)\.attn2", r"\1", layer)
        .replace("_blocks.", " ")
        .replace("_block.", " ")
    )


def to_image(colours: Tensor) -> Image.Image:
    return Image.fromarray((colours.nan_to_num() * 255).round().byte().numpy())


def _write(page: Image.Image, x: int, y: int, text: str) -> None:
    ImageDraw.Draw(page).text((x, y), text, TEXT, font(12))


@cache
def font(size: int) -> Any:
    for name in _FONTS:
        with suppress(OSError):
            return ImageFont.truetype(name, size)
    with suppress(TypeError):  # It takes a size from Pillow 10.1.
        return ImageFont.load_default(size)
    return ImageFont.load_default()
