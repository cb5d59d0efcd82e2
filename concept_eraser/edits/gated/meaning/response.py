"""A transformer's response to a prompt: what some of its layers add to the picture, on average."""

from __future__ import annotations

import math
from collections.abc import Mapping

import torch
from torch import Tensor

from ....models.protocol import Site
from ..name.whitening import every_nth

_LAYERS, _CHANNELS = 8, 1024


def watched_layers(layers: Mapping[str, int]) -> dict[str, int]:
    """Evenly spaced ones, each with the number of its channels that are read."""
    names = sorted(layers, key=lambda name: [part.zfill(4) for part in name.split(".")])
    spaced = names[:: -max(1, math.ceil(len(names) / _LAYERS))][::-1]
    return {name: len(every_nth(torch.empty(layers[name]), _CHANNELS)) for name in spaced}


class ResponseRecorder:
    """A `Hook` that changes nothing, and keeps the response of each row that passes."""

    def __init__(self, layers: Mapping[str, int]) -> None:
        self._watched, self._parts = watched_layers(layers), dict[str, Tensor]()
        self.responses: list[Tensor] = []
        """Each is [features], on the CPU."""

    def __call__(self, tokens: Tensor, site: Site) -> Tensor:
        if site.layer in self._watched:
            if site.layer in self._parts:  # The last pass stopped early.
                self._parts = {}
            self._parts[site.layer] = every_nth(tokens.detach(), _CHANNELS).float().mean(1)
            if len(self._parts) == len(self._watched):
                parts, self._parts = self._parts, {}
                self.responses += torch.cat([parts[name].cpu() for name in self._watched], dim=1)
        return tokens
