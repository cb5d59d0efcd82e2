"""Adds up how far each of a bank's gates opened in a run, without reading back from the device."""

from __future__ import annotations

import torch
from torch import Tensor

AJAR = 1e-4
"""A mean gate below this is a sigmoid's tail, not an opening."""


class GateTally:
    """The sum of each bank member's gates over one run."""

    def __init__(self, members: int) -> None:
        self._members, self._tokens = members, 0
        self.evoked: set[int] = set()
        """The members whose text gates the positive prompt opened."""
        self._sums: dict[tuple[torch.device, int], Tensor] = {}

    def count(self, tokens: Tensor) -> Tensor:
        """Note [rows, tokens, width], and return the sums, [rows, members], to add its gates to."""
        self._tokens += tokens.shape[:2].numel()
        if (key := (tokens.device, len(tokens))) not in self._sums:
            self._sums[key] = torch.zeros(len(tokens), self._members, device=tokens.device)
        return self._sums[key]

    def shares(self) -> list[float]:
        """Each member's mean gate, over the positive prompt's tokens at every layer and step."""
        shares: list[float] = self.shares_by_row(1)[0].tolist()
        return shares

    def shares_by_row(self, rows: int) -> Tensor:
        """[rows, members]. A pass with another number of rows counts for each of them alike."""
        total = torch.zeros(rows, self._members)
        for sums in self._sums.values():
            total += sums.cpu() * rows if len(sums) == rows else sums.cpu().sum(0)
        return total / max(self._tokens, 1)
