"""CLIP's vocabulary for the demo model, from the copy that ships in OpenCLIP."""

from __future__ import annotations

import json
from pathlib import Path

_ENDS = {"<start_of_text>": "<|startoftext|>", "<end_of_text>": "<|endoftext|>"}


def write_vocabulary(folder: Path) -> None:
    """As the two files from which transformers loads a CLIPTokenizer."""
    from open_clip.tokenizer import SimpleTokenizer

    tokenizer = SimpleTokenizer()
    ids = {_ENDS.get(token, token): number for token, number in tokenizer.encoder.items()}
    merges = ["#version: 0.2", *map(" ".join, tokenizer.bpe_ranks)]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "vocab.json").write_text(json.dumps(ids), "utf-8")
    (folder / "merges.txt").write_text("\n".join(merges), "utf-8")
