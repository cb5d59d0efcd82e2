"""Tells running out of memory from other failures, on any device."""

from __future__ import annotations

import torch

_WORDS = ("out of memory", "not enough memory", "can't allocate memory", "status_alloc_failed")


def out_of_memory(error: Exception) -> bool:
    said = any(words in str(error).lower() for words in _WORDS)
    return said or isinstance(error, (MemoryError, torch.cuda.OutOfMemoryError))
