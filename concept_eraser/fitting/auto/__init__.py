"""The default methods, which check each fit and try to mend a poor one."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...files.header import ERASER, SIEVE
from ..method import Method

if TYPE_CHECKING:
    from ..context import FitContext
    from ..fitter import ListFitter

NAME = "auto"


def _start_erasers(context: FitContext) -> ListFitter:
    from .retries import AutoFitter

    return AutoFitter(context)


def _start_sieves(context: FitContext) -> ListFitter:
    from ..distilled.trainer import DistilledTrainer
    from ..training.fitter import SieveFitter

    return SieveFitter(context, DistilledTrainer, checked=True)


FOR_ERASERS = Method(
    NAME, ERASER, "fits, checks the result and retries if it is poor.", _start_erasers, sized=True
)
FOR_SIEVES = Method(NAME, SIEVE, "trains, checks the result and sets its strength.", _start_sieves)
