"""Concept Siever, as it was published."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...files.header import SIEVE
from ..method import Method

if TYPE_CHECKING:
    from ..context import FitContext
    from ..fitter import ListFitter


def _start(context: FitContext) -> ListFitter:
    from ..training.fitter import SieveFitter
    from .trainer import SieverTrainer

    return SieveFitter(context, lambda own, probe: SieverTrainer(own))


METHOD = Method(
    "siever",
    SIEVE,
    "is the published method, unchecked.",
    _start,
    if_unchecked="That lambda is the paper's, for SD1.4, and may do nothing or ruin pictures here. "
    "Turn on calibrate in Sieve Fit Settings, or find a strength with Sieve Trade-off Grid.",
)
