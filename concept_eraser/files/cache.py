"""Finds earlier fits in the library by their key: the file is the cache."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..errors import EraserError
from ..gated.eraser import Eraser
from .format import load
from .header import read_header
from .library import Library

_unsaved: dict[tuple[Path, str], Eraser] = {}
"""Fits that the disk refused. The next run saves them instead of fitting again."""


class FitCache:
    def __init__(self, library: Library) -> None:
        self.library = library
        self.warnings: list[str] = []
        self._files: dict[str, list[tuple[str, Path]]] = defaultdict(list)
        for name, path in replace(library, shipped=None).files().items():
            with suppress(EraserError):
                self._files[read_header(path).get("key")].append((name, path))

    def find(self, key: str) -> Iterator[tuple[str, Eraser]]:
        """The sound files with this key, whatever they were renamed to, as name and eraser."""
        if eraser := _unsaved.get((self.library.home, key)):
            yield self.store(eraser), eraser
        for name, path in self._files.get(key, []):
            try:
                eraser = load(path)[0]
            except EraserError as error:
                self.warnings.append(f"Not reused, and left as it is: {error}")
            else:
                if eraser.provenance.key == key:
                    yield name, eraser

    def store(self, eraser: Eraser) -> str:
        slot = (self.library.home, eraser.provenance.key)
        try:
            name = self.library.save(eraser)
        except EraserError as error:
            if isinstance(error.__cause__, OSError):
                _unsaved[slot] = eraser
            raise
        _unsaved.pop(slot, None)
        return name
