"""Frozen SigLIP text, laid out as SD1.5's CLIP is: 77 places, with a start and an end token."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import torch
import transformers
from torch import Tensor

NAME = "google/siglip-base-patch16-224"
WIDTH = 768
WINDOW = 64
"""SigLIP was trained on texts padded to this length, and its summary is the last place."""
PLACES = 77
START, END = 49406, 49407
PAD = 1

_TAIL, _HANDOVER = 32, 56


@cache
def tokenizer() -> Any:
    return transformers.AutoTokenizer.from_pretrained(NAME)


@lru_cache(maxsize=50_000)
def word_ids(word: str) -> tuple[int, ...]:
    return tuple(tokenizer()(word, add_special_tokens=False).input_ids)


def text_ids(text: str) -> list[int]:
    """SigLIP's tokenizer drops punctuation, so a bare comma would join two words into one."""
    return [token for word in text.replace(",", " ").split() for token in word_ids(word)]


def network(dtype: torch.dtype) -> Any:
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()  # It would list the picture half's unused weights.
    try:
        return transformers.SiglipTextModel.from_pretrained(NAME, dtype=dtype).requires_grad_(False)
    finally:
        transformers.logging.set_verbosity(verbosity)


def windows(words: Sequence[int]) -> list[list[int]]:
    """What SigLIP is run on. A chunk that is too long for it gets a second run, on its tail."""
    parts = [words] if len(words) < WINDOW else [words[: WINDOW - 1], words[-_TAIL:]]
    return [[*part, *[PAD] * (WINDOW - len(part))] for part in parts]


def sources(words: int) -> Tensor:
    """Where each place after the start is in the windows. The end token gets the summary."""
    places = torch.arange(PLACES - 1).clamp_max(WINDOW - 1)
    if words >= WINDOW:
        places[_HANDOVER:words] = WINDOW + _TAIL - words + torch.arange(_HANDOVER, words)
    places[words] = WINDOW - 1
    return places


def spread(states: Tensor, words: int, start: Tensor) -> Tensor:
    """The states of a chunk's windows, one after the other, in CLIP's 77 places."""
    return torch.cat([start[None], states[sources(words)]])
