"""The list of fit methods, from which every front end makes its choices and help."""

from __future__ import annotations

from ..errors import EraserError
from ..files.header import SIEVE
from . import auto, distilled, gloce, paired, siever
from .method import Method

METHODS = [
    auto.FOR_ERASERS,
    paired.METHOD,
    gloce.METHOD,
    auto.FOR_SIEVES,
    distilled.METHOD,
    siever.METHOD,
]
DEFAULT_METHOD = auto.NAME


def methods(makes: str) -> dict[str, Method]:
    """Those that make this type of file, by name. The default is first."""
    return {method.name: method for method in METHODS if method.makes == makes}


def method_named(name: str, makes: str) -> Method:
    if name not in (known := methods(makes)):
        what = SIEVE if makes == SIEVE else "fit"
        raise EraserError(f"'{name}' is not a {what} method. Choose from: {', '.join(known)}.")
    return known[name]


def methods_help(makes: str) -> str:
    return " ".join(f"{name} {method.summary}" for name, method in methods(makes).items())
