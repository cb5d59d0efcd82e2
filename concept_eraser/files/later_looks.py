"""Looks that were drawn for a file after it was written. The file itself is left as it is.

A fit draws one when it reuses a file that is older than looks, or that was fitted without a VAE
or without the image model. They are kept in the folder's cache.
"""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import torch

from ..edits.gated.eraser import Eraser
from ..edits.sieve.sieve import Sieve
from ..looks import features
from ..looks.look import SOURCES, Look
from .checks import identity_of
from .shared import FOLDER, SharedCache


def is_untested(one: Eraser | Sieve) -> bool:
    return not (one.look and one.look.tested)


def later_look(one: Eraser | Sieve, folders: Iterable[Path]) -> Look | None:
    for folder in folders if one.layers and is_untested(one) else ():
        if found := _store(folder).find(identity_of(one)):
            trace, threshold, sure, tail, *counts = found["numbers"].tolist()
            source, tested, recognised = map(int, counts)
            limits = trace, threshold, sure, tail
            return Look(found["direction"], *limits, SOURCES[source], tested, recognised)
    return None


def keep_later_look(one: Eraser | Sieve, look: Look, folder: Path) -> None:
    counts = SOURCES.index(look.source), look.tested, look.recognised
    limits = look.trace, look.threshold, look.sure, look.tail
    numbers = torch.tensor([*limits, *counts], dtype=torch.float64)
    _store(folder).put([(identity_of(one), {"direction": look.direction, "numbers": numbers})])


def _store(folder: Path) -> SharedCache:
    return SharedCache(folder / FOLDER, ["later looks", features.NAME])
