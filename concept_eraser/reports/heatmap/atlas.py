"""A run's gates as one picture and its legend, from which an editor draws any part of them."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .drawing import COLOURS, cell_size, peak_of, short_name
from .recording import Heat

_CHANNEL_STEP = 32


def atlas(heat: Heat) -> tuple[Tensor, dict[str, Any]]:
    """[pictures, layers * h, steps * w, 3], with a cell for each layer and step.

    Red is the change, by the square root of its share of the `peak`. Green is the concept, in steps
    of 32. Blue is 0 before the window, and else the gate from 128 to 255.
    """
    height, width = cell_size(heat.mean.shape[2:])
    cells = torch.zeros(len(heat.mean), len(heat.layers), height, len(heat.levels), width, 3)
    peak = peak_of(heat)
    for (layer, step), (value, channel, change) in heat.cells.items():
        red, blue = 255 * (change.float() / peak).sqrt(), 128 + 127 * value.float()
        colours = red.round(), channel * float(_CHANNEL_STEP), blue.round()
        cells[:, heat.layers.index(layer), :, step] = torch.stack(colours, dim=3)
    legend = {
        "cell": [width, height],
        "peak": peak,
        "layers": list(map(short_name, heat.layers)),
        "levels": [f"{level:.3g}" for level in heat.levels],
        "concepts": list(heat.labels),
        "colours": (COLOURS[: len(heat.labels)] * 255).round().tolist(),
    }
    # The host rounds down when it saves a picture.
    return ((cells.flatten(3, 4).flatten(1, 2) + 0.25) / 255).clamp(0, 1), legend
