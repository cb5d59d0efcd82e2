"""Results that depend on a model and some prompts, but not on the concept."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import asdict

from ..concepts.lists import EMBEDDING_PREFIX
from ..files.library import Library
from ..files.shared import FOLDER, SharedCache, Tensors
from ..models.protocol import Fingerprint, Host

VERSION = 1
"""Part of every entry's key: raise it when the same inputs would give another entry."""


class ModelCache:
    """One model's entries in a library's shared cache."""

    def __init__(self, host: Host, fingerprint: Fingerprint, library: Library) -> None:
        self._host, self._entries = host, SharedCache(library.home / FOLDER, asdict(fingerprint))

    def get(self, what: object, texts: Sequence[str], compute: Callable[[], Tensors]) -> Tensors:
        """An entry that depends on these texts, and on the contents of any embedding in them."""
        learned = [self._host.identify(text) for text in texts if EMBEDDING_PREFIX in text]
        return self._entries.get([VERSION, what, texts, learned], compute)
