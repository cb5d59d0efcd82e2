"""Tells running out of memory from other failures, on any device, and goes on with less."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import torch

T = TypeVar("T")

_WORDS = ("out of memory", "not enough memory", "can't allocate memory", "status_alloc_failed")


def out_of_memory(error: Exception) -> bool:
    said = any(words in str(error).lower() for words in _WORDS)
    return said or isinstance(error, (MemoryError, torch.cuda.OutOfMemoryError))


class BatchLimit:
    """The most rows that some work may take at once. It is halved whenever memory runs out."""

    def __init__(self) -> None:
        self.rows = sys.maxsize

    def map(self, work: Callable[[slice], T], batches: Iterable[slice]) -> Iterator[T]:
        """The results for each batch, or for its parts. One row that does not fit is an error."""
        for batch in batches:
            start = batch.start
            while count := min(batch.stop - start, self.rows):
                try:
                    result = work(slice(start, start + count))
                except (MemoryError, RuntimeError) as error:
                    if count == 1 or not out_of_memory(error):
                        raise
                    self.rows = count // 2
                else:
                    start += count
                    yield result
