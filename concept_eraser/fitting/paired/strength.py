"""Sets a transformer's edit to the strength that leaves least of the concept's colours."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from ...edits.gated.bank import Bank, BankMember
from ...edits.gated.eraser import Eraser
from ...models.sampling import Sampler

PROMPTS = 6
_STRENGTHS = (1.0, 1.15, 1.35)
ROWS = PROMPTS * (1 + len(_STRENGTHS))


def best_strength(
    sampler: Sampler, eraser: Eraser, named: Sequence[str], mapped: Sequence[str]
) -> float:
    """Each layer is fitted as if those before it were perfect, so together they may fall short.

    The first step's prediction is compared with the one without the concept.
    """
    one_step = sampler.first_step()
    wanted = one_step.sample(mapped)
    guesses = (one_step.sample(named, Bank([BankMember(eraser, each)])) for each in _STRENGTHS)
    errors = torch.stack([(guess - wanted).square().mean() for guess in guesses])
    return _STRENGTHS[int(errors.nan_to_num(torch.inf).argmin())]
