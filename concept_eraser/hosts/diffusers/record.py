"""What `applied` yields: a record of what each picture had erased."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from ...edits.gated.bank import Bank
from ...edits.gated.tally import AJAR, GateTally
from ...rules.watch import Watch

_CALLS_KEPT = 1000
_Tallies = list[tuple[Sequence[str], GateTally]]
"""Each with the names of its bank's members."""


@dataclass(frozen=True)
class Picture:
    """One picture that a pipeline drew."""

    prompt: str
    """Empty if the pipeline was given only embeddings."""
    erased: tuple[str, ...]
    """The concepts whose gated erasers acted on it."""
    sieved: tuple[str, ...]
    """Those of the sieves, which act on every picture."""


class Applied:
    """Tells what was erased from the pictures of a block, during it and after it."""

    def __init__(self, bank: Bank, sieved: Sequence[str] = ()) -> None:
        self._bank = bank
        self._sieved = tuple(dict.fromkeys(sieved))
        self._calls: deque[tuple[Sequence[str], _Tallies]] = deque(maxlen=_CALLS_KEPT)

    @property
    def last(self) -> list[Picture]:
        """The pictures of the pipeline's latest call, in the order that it gave them."""
        return self._of(*self._calls[-1]) if self._calls else []

    @property
    def pictures(self) -> list[Picture]:
        """Those of its last 1,000 calls."""
        return [picture for call in self._calls for picture in self._of(*call)]

    def _begin(self, prompts: Sequence[str], ruled: Watch | None) -> GateTally:
        tallies: _Tallies = [(self._bank.names, GateTally(len(self._bank.members)))]
        tallies += [(ruled.bank.names, ruled.tally)] if ruled else []
        self._calls.append((prompts, tallies))
        return tallies[0][1]

    def _of(self, prompts: Sequence[str], tallies: _Tallies) -> list[Picture]:
        names = [name for own, _ in tallies for name in own]
        shares = torch.cat([tally.shares_by_row(len(prompts)) for _, tally in tallies], dim=1)
        opened = (row.nonzero()[:, 0].tolist() for row in shares > AJAR)
        return [
            Picture(prompt, tuple(dict.fromkeys(names[n] for n in numbers)), self._sieved)
            for prompt, numbers in zip(prompts, opened, strict=True)
        ]
