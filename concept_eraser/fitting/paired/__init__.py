"""The paired fit of a gated eraser."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...files.header import ERASER
from ..method import Method

if TYPE_CHECKING:
    from ..context import FitContext
    from ..fitter import ListFitter


def _start(context: FitContext) -> ListFitter:
    from .fitter import PairedFitter

    return PairedFitter(context)


METHOD = Method("paired", ERASER, "is its cheap first fit, unchecked.", _start, sized=True)
