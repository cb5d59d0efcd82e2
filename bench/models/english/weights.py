"""The English test model's weights, for any host to build it from."""

from __future__ import annotations

from pathlib import Path

from safetensors.torch import load_file
from torch import Tensor

WEIGHTS = Path(__file__).parent / "assets" / "model.safetensors"
PROJECTION = "projection"
READS_TEXT = ("attn2.to_k.weight", "attn2.to_v.weight")


def unet_weights() -> dict[str, Tensor]:
    """By their names in an original checkpoint. Keys and values are stored as two factors."""
    stored = {name: weight.float() for name, weight in load_file(WEIGHTS).items()}
    projection = stored.pop(PROJECTION)
    return {n: w @ projection if n.endswith(READS_TEXT) else w for n, w in stored.items()}
