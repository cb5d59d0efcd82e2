"""Adds up how far each of a bank's gates opened in a run, without reading back from the device."""

from __future__ import annotations

import torch
from torch import Tensor


class GateTally:
    """The sum of each bank member's gates over one run."""

    def __init__(self, members: int) -> None:
        self._members, self._tokens = members, 0
        self._sums: dict[torch.device, Tensor] = {}

    def count(self, tokens: Tensor) -> Tensor:
        """Note [rows, tokens, width], and return the sums that their gates are to be added to."""
        self._tokens += tokens.shape[:2].numel()
        if tokens.device not in self._sums:
            self._sums[tokens.device] = torch.zeros(self._members, device=tokens.device)
        return self._sums[tokens.device]

    def shares(self) -> list[float]:
        """Each member's mean gate, over the positive prompt's tokens at every layer and step."""
        sums = sum((each.cpu() for each in self._sums.values()), torch.zeros(self._members))
        return (sums / max(self._tokens, 1)).tolist()
