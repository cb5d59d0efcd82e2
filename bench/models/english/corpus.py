"""The training captions, encoded once and kept on disk."""

from __future__ import annotations

import random
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from tqdm import trange

from . import siglip
from .captions import UNKNOWN, Phrase, caption
from .world import CONCEPTS, random_scene

MEANINGS = (*CONCEPTS, UNKNOWN)
NOTHING = -1
SHARD = 500

_BATCH = 10


def corpus(folder: Path, captions: int) -> dict[str, Tensor]:
    """SigLIP's `ids` and `states` for each caption, and what each place `means`, in MEANINGS.

    The first caption is the empty one.
    """
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"captions-{seed}.safetensors" for seed in range(captions // SHARD)]
    for seed in trange(len(paths), desc="encoding"):
        if not paths[seed].exists():
            save_file(_shard(seed), paths[seed])
    shards = [load_file(path) for path in paths]
    return {name: torch.cat([shard[name] for shard in shards]) for name in shards[0]}


@torch.no_grad()
def _shard(seed: int) -> dict[str, Tensor]:
    rng, stray_words = random.Random(seed), _stray_words()
    rows: list[list[tuple[int, int]]] = [] if seed else [[]]
    while len(rows) < SHARD:
        row = _tokens(caption(random_scene(rng), rng, stray_words))
        if len(row) < siglip.WINDOW:
            rows.append(row)
    blank = [(siglip.PAD, NOTHING)] * siglip.WINDOW
    ids, means = torch.tensor([(row + blank)[: siglip.WINDOW] for row in rows]).unbind(2)
    network = siglip.network(torch.bfloat16)
    states = torch.cat([network(batch).last_hidden_state for batch in ids.split(_BATCH)])
    return {"ids": ids.contiguous(), "means": means.contiguous(), "states": states}


def _tokens(phrases: list[Phrase]) -> list[tuple[int, int]]:
    return [
        (token, MEANINGS.index(means) if means else NOTHING)
        for text, means in phrases
        for token in siglip.text_ids(text)
    ]


def _stray_words() -> list[str]:
    """Whole words from SigLIP's vocabulary, without those that name something in the world."""
    wordings = (text for name, each in CONCEPTS.items() for text in (name, *each.wordings))
    taken = {text.split()[-1].lower() for text in wordings if len(text.split()) < 3}
    pieces = siglip.tokenizer().convert_ids_to_tokens(list(range(16_000)))
    words = (piece[1:] for piece in pieces if piece.startswith("\u2581"))
    return [w for w in words if len(w) > 2 and w.isalpha() and w.removesuffix("s") not in taken]
