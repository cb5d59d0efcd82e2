"""A loader node for the English test model, for a test's or a benchmark's own ComfyUI server."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import torch

LOADER = "EnglishModel"


class EnglishModel:
    RETURN_TYPES, FUNCTION = ("MODEL", "CLIP", "VAE"), "load"

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return {"required": {}, "optional": {"text_dtype": (["float32", "bfloat16"],)}}

    def load(self, text_dtype: str = "float32") -> tuple[Any, Any, Any]:
        from .model import load

        return load(text_dtype=getattr(torch, text_dtype))


NODE_CLASS_MAPPINGS = {LOADER: EnglishModel}


def install(base: Path) -> None:
    """Add the node to the server with this base folder, before it starts."""
    root = str(Path(__file__).resolve().parents[3])
    lines = [
        "import sys",
        f"sys.path.append({root!a})",
        f"from {__name__} import NODE_CLASS_MAPPINGS",
    ]
    (base / "custom_nodes").mkdir(parents=True, exist_ok=True)
    (base / "custom_nodes" / "english_model.py").write_text("\n".join(lines) + "\n", "ascii")
