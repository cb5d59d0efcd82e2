"""The errors that any method may meet in a model."""

from __future__ import annotations

from collections.abc import Collection

from ..errors import EraserError


def unseen_layers(layers: Collection[str]) -> EraserError:
    return EraserError(
        f"The fit could not see {len(layers)} of the model's layers, such as {min(layers)}. "
        "Another node replaces or skips them: fit without that node."
    )


def not_finite(layer: str) -> EraserError:
    return EraserError(
        f"The model gave NaN or infinite values at {layer}, so this concept was not saved. "
        "Check that it draws pictures; if not, lower LoRA strengths or run it in fp32."
    )
