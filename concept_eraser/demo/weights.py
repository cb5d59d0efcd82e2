"""The demo model's shape and weights, for any host to build it from."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor

WEIGHTS = Path(__file__).parent / "assets" / "model.safetensors"
TOKEN_TABLE = "text_model.embeddings.token_embedding.weight"
TEXT_WIDTH = 64
LATENT_SCALE = 0.5
CLIP = {
    "hidden_size": TEXT_WIDTH,
    "intermediate_size": 128,
    "num_attention_heads": 2,
    "num_hidden_layers": 3,
}

_VOCABULARY = 49408


def untrained_tokens() -> Tensor:
    """Embeddings of all words before training. RandomState's stream never changes."""
    table = np.random.RandomState(0).standard_normal((_VOCABULARY, TEXT_WIDTH))
    return torch.from_numpy(table * 0.3).float()


def unet_weights() -> dict[str, Tensor]:
    """By their names in an original Stable Diffusion checkpoint."""
    return _part("unet.")


def text_weights() -> dict[str, Tensor]:
    """By their names in a CLIP text model. Only the trained words' embeddings are stored."""
    table, stored = untrained_tokens(), load_file(WEIGHTS)
    table[stored["tokens.ids"]] = stored["tokens.rows"].float()
    return _part("text.") | {TOKEN_TABLE: table}


def _part(prefix: str) -> dict[str, Tensor]:
    stored = load_file(WEIGHTS).items()
    return {n.removeprefix(prefix): weight.float() for n, weight in stored if n.startswith(prefix)}
