"""A user's marks on pictures: "this is fine" and "this is it". They correct a concept's look.

They lie in a hidden folder, and never in an eraser's file, so sharing a file never shares them.
A mark holds the picture's features and not the picture.
"""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from ..concepts.lists import identity
from ..errors import EraserError
from ..looks import features
from ..looks.learning import Mark
from ..models.fingerprint import digest
from . import atomic
from .folders import stamp_of
from .library import Library

FOLDER = ".marks"
MOST = 500
"""For one concept."""
_FINE, _SHOWS = "fine", "shows"


class Marks:
    """Those in one folder of erasers. They go by a concept's name, so they outlast a refit."""

    def __init__(self, folder: Path) -> None:
        self._home, self._folder = folder, folder / FOLDER

    def of(self, name: str) -> list[Mark]:
        stored = self._read(name).items()
        return [Mark(picture.float(), key.endswith(_SHOWS)) for key, picture in stored]

    def set(self, name: str, pictures: Iterable[Tensor], shows: bool | None) -> None:
        """`pictures` are the features of `Sighting`s. None takes their marks back."""
        stored = self._read(name)
        for half in (picture.half().contiguous() for picture in pictures):
            # Two hosts round differently, so the same picture is found by its likeness.
            stored = {key: old for key, old in stored.items() if not _is_same(old, half)}
            if shows is not None:
                stored[f"{digest(half)}.{_SHOWS if shows else _FINE}"] = half
            if len(stored) > MOST:
                raise EraserError(f"'{name}' can have {MOST} marks. Take some back.")
        with Library(self._home).writing():
            self._folder.mkdir(exist_ok=True)
            atomic.replace(self._path(name), save(stored))

    def stamp(self) -> list[tuple[int, ...]]:
        """Changes whenever a mark does."""
        return [stamp_of(path) for path in sorted(self._folder.glob("*.marks"))]

    def _read(self, name: str) -> dict[str, Tensor]:
        path = self._path(name)
        try:
            stored = load(path.read_bytes()) if stamp_of(path) else {}
        except (OSError, SafetensorError):
            stored = {"": torch.empty(0)}
        if not all(
            t.shape[1:] == (features.WIDTH,) and t.isfinite().all() for t in stored.values()
        ):
            raise EraserError(f"The marks of '{name}' cannot be read. Remove {path} to start anew.")
        return stored

    def _path(self, name: str) -> Path:
        return self._folder / f"{digest([identity(name), features.NAME])}.marks"


def _is_same(first: Tensor, second: Tensor) -> bool:
    return float(torch.cosine_similarity(first[0].float(), second[0].float(), dim=0)) > 0.999
