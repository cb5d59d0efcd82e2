"""A sieve that is distilled from the model's own predictions."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...files.header import SIEVE
from ..method import Method

if TYPE_CHECKING:
    from ..context import FitContext
    from ..fitter import ListFitter


def _start(context: FitContext) -> ListFitter:
    from ..training.fitter import SieveFitter
    from .trainer import DistilledTrainer

    return SieveFitter(context, DistilledTrainer)


METHOD = Method("distilled", SIEVE, "is the same training, unchecked.", _start)
