"""The routes by which the panel tidies the library. Each takes a JSON object as its body."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ..concept_eraser.edits.gated.eraser import Eraser
from ..concept_eraser.errors import EraserError
from ..concept_eraser.files import tidying
from ..concept_eraser.files.bundles import save_bundles
from ..concept_eraser.files.credits import Credits
from ..concept_eraser.files.library import read_fitted
from ..concept_eraser.hosts.comfyui import services
from ..concept_eraser.reports.saving import sieves_left_out

Query = Mapping[str, str]


def trash(query: Query, body: bytes) -> Any:
    listed = tidying.trashed(services.library()).items()
    return {"removed": [{"ticket": ticket, "names": names} for ticket, names in listed]}


def remove(query: Query, body: bytes) -> Any:
    with services.changing_library() as library:
        return {"ticket": tidying.remove(library, _texts(body, "names", list))}


def restore(query: Query, body: bytes) -> Any:
    with services.changing_library() as library:
        return {"names": tidying.restore(library, query.get("ticket", ""))}


def rename(query: Query, body: bytes) -> Any:
    with services.changing_library() as library:
        return {"names": tidying.rename(library, _texts(body, "names", dict))}


def bundle(query: Query, body: bytes) -> Any:
    with services.changing_library() as library:
        paths = (
            path for name in _texts(body, "names", list) for path in library.resolve(name).values()
        )
        fitted = [one for path in paths for one in read_fitted(path)]
        if not (erasers := [one for one in fitted if isinstance(one, Eraser)]):
            raise EraserError("A bundle holds erasers only, and none was chosen.")
        title, author, licence = (query.get(name, "") for name in ("title", "author", "licence"))
        saved = save_bundles(library, erasers, Credits(title, author, licence))
    sieves = [one.concept.name for one in fitted if not isinstance(one, Eraser)]
    return {
        "names": [each.file for each in saved],
        "notes": [sieves_left_out(sieves)] * bool(sieves),
    }


def _texts(body: bytes, field: str, kind: type) -> Any:
    """A list of texts, or an object of them."""
    with suppress(ValueError, TypeError, KeyError, RecursionError):
        found = json.loads(body)[field]
        texts = found.values() if isinstance(found, dict) else found
        if isinstance(found, kind) and found and all(isinstance(each, str) for each in texts):
            return found
    raise EraserError(f"The request's {field} are missing, or are not texts.")
