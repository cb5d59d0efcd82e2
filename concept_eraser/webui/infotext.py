"""What a picture's generation parameters say about its erasers, and pasting them back."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from ..errors import EraserError
from ..files.library import Library
from .edit import short_hash
from .request import Choices, names_of

ERASERS, ERASER_STRENGTH = "Erasers", "Eraser strength"
SIEVES, SIEVE_STRENGTH, COLUMNS = "Sieves", "Sieve strength", "Sieve columns"
SWITCHED_OFF, ALWAYS, HASHES = "Erasers switched off", "Erasers always on", "Eraser hashes"
RESULTS = "Eraser results"
"""The status of each picture of the batch."""
KEYS = (
    ERASERS, ERASER_STRENGTH, SIEVES, SIEVE_STRENGTH, COLUMNS, SWITCHED_OFF, ALWAYS, HASHES,
    RESULTS,
)  # fmt: skip

_BETWEEN = " | "
"""Windows allows no file name to hold it."""


def listed(parts: Iterable[str]) -> str:
    return _BETWEEN.join(parts)


def write(choices: Choices, always: Any, hashes: Mapping[str, str]) -> dict[str, Any]:
    """Tags stay in the prompt, so only their files' hashes are added."""
    erasers, sieves, always = map(names_of, (choices.erasers, choices.sieves, always))
    entries = {
        ERASERS: _BETWEEN.join(erasers),
        ERASER_STRENGTH: f"{float(choices.eraser_strength):g}" if erasers else "",
        SIEVES: _BETWEEN.join(sieves),
        SIEVE_STRENGTH: f"{float(choices.sieve_strength):g}" if sieves else "",
        COLUMNS: f"{float(choices.columns):g}" if sieves and float(choices.columns) else "",
        SWITCHED_OFF: choices.switched_off,
        ALWAYS: _BETWEEN.join(always),
        HASHES: _BETWEEN.join(f"{name}: {value}" for name, value in hashes.items()),
    }
    # The host quotes a value with a comma, colon or line break, but reads any that starts with ".
    return {
        key: json.dumps(text) if text[0] == '"' and not {*text} & {*",:\n"} else text
        for key, value in entries.items()
        if (text := str(value or ""))
    }


def read(parameters: Mapping[str, Any], library: Library) -> Choices:
    """Parameters without erasers turn them off. A file that was renamed is found by its hash."""
    pairs = (entry.rpartition(": ") for entry in _listed(parameters, HASHES))
    hashes = {name: value for name, _, value in pairs}

    def names(key: str) -> list[str]:
        return [_with_hash(library, name, hashes.get(name)) for name in _listed(parameters, key)]

    def number(key: str, default: float) -> float:
        with suppress(ValueError):
            return float(parameters.get(key, default))
        return default

    return Choices(
        *(names(ERASERS), number(ERASER_STRENGTH, 1.0)),
        *(names(SIEVES), number(SIEVE_STRENGTH, 1.0), number(COLUMNS, 0.0)),
        str(parameters.get(SWITCHED_OFF, "")),
    )


def _listed(parameters: Mapping[str, Any], key: str) -> list[str]:
    return list(filter(None, str(parameters.get(key, "")).split(_BETWEEN)))


def _with_hash(library: Library, name: str, wanted: str | None) -> str:
    """If there is none, the name stays, so that generating says what is missing."""
    files = library.files() if wanted else {}
    for own in sorted(files, key=lambda own: own != name):
        with suppress(EraserError):
            if short_hash(files[own]) == wanted:
                return own
    return name
