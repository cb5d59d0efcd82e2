"""Encodes many prompts in one pass of each text encoder, which ComfyUI itself cannot.

What a family makes of its encoders' outputs differs, and stays the host's business. So each prompt
goes through the host's own code until that asks an encoder for rows which it has not run yet. The
rows of all the prompts are then run together, and the prompts start again.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import comfy.sd1_clip
import torch
from torch import Tensor

Row = Sequence[Any]
"""One chunk's token ids, and any learned embeddings."""


class _NotRunYetError(Exception):
    """Stops a prompt whose rows have been noted."""


class _Rows:
    """Stands in for one encoder's `encode`."""

    def __init__(self, encoder: Any) -> None:
        self._encoder, self._encode = encoder, encoder.encode
        self._asked: dict[object, Row] = {}
        self._outputs: dict[object, tuple[Any, ...]] = {}

    def __call__(self, rows: Sequence[Row]) -> tuple[Any, ...]:
        if new := {_key(row): row for row in rows if _key(row) not in self._outputs}:
            self._asked |= new
            raise _NotRunYetError
        parts = zip(*(self._outputs[_key(row)] for row in rows), strict=True)
        return tuple(map(_joined, parts))

    def run(self) -> None:
        """Rows of any lengths go together if the padding that evens them out can be masked."""
        groups, lengths = defaultdict(list), set(map(len, self._asked.values()))
        for row in self._asked.values():
            groups[0 if self._is_paddable(row, len(lengths) > 1) else len(row)].append(row)
        self._asked = {}
        for length, rows in groups.items():
            outputs = self._encode(rows) if length else self._padded(rows)
            for number, row in enumerate(rows):
                padding = 0 if length else max(map(len, rows)) - len(row)
                self._outputs[_key(row)] = _part(outputs, number, padding)

    def _is_paddable(self, row: Row, uneven: bool) -> bool:
        """A mask hides all that follows the end token, so it must be in use or hide nothing."""
        end = self._encoder.special_tokens.get("end")
        if not all(type(token) is int for token in row):
            return False
        return self._encoder.enable_attention_masks or (
            uneven and end in row and row.index(end) == len(row) - 1
        )

    def _padded(self, rows: Sequence[Row]) -> tuple[Any, ...]:
        longest, pad = max(map(len, rows)), self._encoder.special_tokens["pad"]
        with _standing_in(self._encoder, "enable_attention_masks", True):
            return self._encode([[*row, *[pad] * (longest - len(row))] for row in rows])


def encode_together(clip: Any, tokenized: Sequence[Any]) -> list[dict[str, Any]]:
    """What `encode_from_tokens` gives for each, from one call that loads the encoders."""
    network, results = clip.cond_stage_model, dict[int, Any]()
    encode = network.encode_token_weights
    encoders = {m: _Rows(m) for m in network.modules() if isinstance(m, comfy.sd1_clip.SDClipModel)}

    def encode_each(_: Any) -> Any:
        while len(results) < len(tokenized):
            for rows in encoders.values():
                rows.run()
            for number in sorted({*range(len(tokenized))} - results.keys()):
                with suppress(_NotRunYetError):
                    results[number] = encode(tokenized[number])
        return results[0]

    with ExitStack() as stand_ins:
        stand_ins.enter_context(_standing_in(network, "encode_token_weights", encode_each))
        for encoder, rows in encoders.items():
            stand_ins.enter_context(_standing_in(encoder, "encode", rows))
        clip.encode_from_tokens(tokenized[0], return_pooled=True, return_dict=True)
    in_order = (results[number] for number in range(len(tokenized)))
    return [
        {"cond": cond, "pooled_output": pooled} | dict(*more) for cond, pooled, *more in in_order
    ]


@contextmanager
def _standing_in(module: Any, name: str, value: Any) -> Iterator[None]:
    own = {name: vars(module)[name]} if name in vars(module) else {}
    vars(module)[name] = value
    try:
        yield
    finally:
        del vars(module)[name]
        vars(module).update(own)


def _key(row: Row) -> object:
    return tuple(token if type(token) is int else (id(token),) for token in row)


def _part(outputs: tuple[Any, ...], number: int, padding: int) -> tuple[Any, ...]:
    """One row's tokens, pooled vector and any mask, without the padding that was added."""
    tokens, pooled, *more = outputs
    row, own = slice(number, number + 1), slice(-padding or None)
    masks = [{name: mask[row, own] for name, mask in each.items()} for each in more]
    return tokens[row, ..., own, :], None if pooled is None else pooled[row], *masks


def _joined(parts: Sequence[Any]) -> Any:
    if isinstance(parts[0], dict):
        return {name: _joined([part[name] for part in parts]) for name in parts[0]}
    return torch.cat(list(parts)) if isinstance(parts[0], Tensor) else None
