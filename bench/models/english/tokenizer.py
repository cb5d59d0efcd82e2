"""SigLIP's words between CLIP's start and end tokens, with the calls that the hosts make."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import transformers

from . import siglip


class Tokenizer:
    model_max_length = siglip.PLACES
    bos_token_id, eos_token_id, pad_token_id = siglip.START, siglip.END, siglip.END

    def __init__(self) -> None:
        self.added_tokens_encoder: dict[str, int] = {}

    @classmethod
    def from_pretrained(cls, _: Any) -> Tokenizer:
        return cls()

    def __call__(
        self, text: str | Sequence[str], padding: str | bool = False, truncation: bool = False,
        max_length: int = siglip.PLACES, add_special_tokens: bool = True,
        return_tensors: str | None = None, verbose: bool = True,
    ) -> Any:  # fmt: skip
        rows = [siglip.text_ids(each) for each in ([text] if isinstance(text, str) else text)]
        if truncation:
            rows = [row[: max_length - 2 * add_special_tokens] for row in rows]
        if add_special_tokens:
            rows = [[siglip.START, *row, siglip.END] for row in rows]
        if padding:
            length = max_length if padding == "max_length" else max(map(len, rows))
            rows = [row + [siglip.END] * (length - len(row)) for row in rows]
        ids = rows[0] if isinstance(text, str) and not return_tensors else rows
        return transformers.BatchEncoding({"input_ids": ids}, tensor_type=return_tensors)

    def tokenize(self, text: str) -> list[str]:
        return siglip.tokenizer().convert_ids_to_tokens(siglip.text_ids(text))

    def decode(self, ids: Iterable[Any], **_: Any) -> str:
        return siglip.tokenizer().decode([int(token) for token in ids if token < siglip.START])

    def batch_decode(self, rows: Iterable[Iterable[Any]]) -> list[str]:
        return [self.decode(row) for row in rows]

    def get_vocab(self) -> dict[str, int]:
        marks = {"<|startoftext|>": siglip.START, "<|endoftext|>": siglip.END}
        return siglip.tokenizer().get_vocab() | marks

    def get_added_vocab(self) -> dict[str, int]:
        return self.added_tokens_encoder
