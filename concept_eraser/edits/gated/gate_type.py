"""What a type of gate declares, so that files, the bank and the notices need not know it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from torch import Tensor

from ...models.families import Architecture
from ...models.transcripts import Transcript
from ..stored import Fields, StoredTensors
from .eraser import Eraser

Evoked = tuple[frozenset[int], ...]
"""For each row of text, the numbers of the gates that it opens."""

Written = tuple[list[dict[str, Any]], dict[str, Tensor]]
"""Fields for each eraser's record, and tensors for them all."""


class GateReader(Protocol):
    """Reads prompts for any number of gates of one type."""

    def evoked(self, text: Tensor, words: Sequence[Transcript]) -> Evoked:
        """`text` is [rows, length, width]. `words` has each row's, or is empty if unknown."""


class Caution(NamedTuple):
    """A weakness of one gate. A notice puts the concepts' names between its two parts."""

    headline: str
    advice: str = ""


class LayerStorage(NamedTuple):
    """How the `layers` of many erasers become a file's tensors, and come back."""

    write: Callable[[Sequence[Eraser]], dict[str, Tensor]]
    read: Callable[[Sequence[Fields], Architecture, StoredTensors], Iterable[Mapping[str, Any]]]


class GateType(NamedTuple):
    """One way for an eraser to decide when it acts."""

    name: str
    """The field `gate` of its records."""
    version: int
    """The first file format that can hold it."""
    text_gate: type
    """The class of its erasers' `text_gate`. If that is not `required`, an image gate may act
    although the text gate is shut."""
    layers: LayerStorage
    """With a `reader`, the bank needs `PAIRED_LAYERS`."""
    write: Callable[[Sequence[Eraser]], Written]
    read: Callable[[Sequence[Fields], Architecture, StoredTensors], Iterable[Any]]
    """Gives each record's `text_gate`."""
    reader: Callable[[Mapping[int, Any]], GateReader] | None
    """Takes numbered gates. With None it reads no text, and its erasers compete for each token."""
    caution: Callable[[Any], Caution | None] = lambda gate: None
