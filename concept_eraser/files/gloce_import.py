"""Reads the `ckpt.safetensors` that the GLoCE authors' code writes."""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import datetime, timezone
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load
from torch import Tensor

from ..concepts.lists import parse_concepts
from ..concepts.presets import preset_for
from ..edits.gated.eraser import Eraser
from ..edits.gated.subspace.edit import SubspaceEdit
from ..edits.provenance import Provenance
from ..errors import EraserError
from ..models.families import UNETS, Architecture
from ..models.layer_names import original_block
from .header import GLOCE_MARK, damaged, unreadable

MAX_BYTES = 2**28
_KEY = re.compile(rf"{GLOCE_MARK}(.+)_attn2_to_out_0\..+")


def import_gloce(
    path: Path, concept: str, kind: str, family: str, edit_negative: bool = False
) -> Eraser:
    """The file does not say what it erases, its eta, its first step or its model."""
    preset = preset_for(kind)
    if len(concepts := parse_concepts(concept, "the concept's name")) != 1:
        raise EraserError("Give the name of the one concept that this file erases.")
    if family not in UNETS:
        raise EraserError(
            f"'{family}' is not a family that GLoCE edits. Choose from: {', '.join(UNETS)}."
        )
    own, tensors, layers = UNETS[family], _tensors(path), {}
    for block in sorted({match[1] for key in tensors if (match := _KEY.fullmatch(key))}):
        if not (name := original_block(block, own.res_blocks)):
            raise damaged(path, f"it edits {block[:120]}, which is no block of a UNet")
        try:
            layers[f"{name}.attn2"] = _edit(
                tensors, f"{GLOCE_MARK}{block}_attn2_to_out_0", preset.eta
            )
        except ValueError as fault:
            raise damaged(path, str(fault)) from None
    if len(layers) != own.layers:
        raise EraserError(
            f"'{path.name}' edits {len(layers)} cross-attention layers, but {own.title} has "
            f"{own.layers}. Choose the family that it was made for."
        )
    widths = {name: len(edit.origin) for name, edit in layers.items()}
    made = Provenance(created=datetime.now(timezone.utc).isoformat(timespec="milliseconds"))
    architecture = Architecture(family, own.context_width, widths)
    return Eraser(
        concepts[0], kind, "gloce", architecture, layers, preset.window[0], edit_negative, made
    )


def _tensors(path: Path) -> dict[str, Tensor]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise EraserError(f"'{path.name}' is too large to be one of GLoCE's files.")
        return load(path.read_bytes())
    except OSError as error:
        raise unreadable(path, error) from error
    except (SafetensorError, RuntimeError, KeyError) as error:
        raise damaged(path, f"it is not valid safetensors ({error})") from None


def _edit(tensors: Mapping[str, Tensor], prefix: str, eta: float) -> SubspaceEdit:
    def take(name: str, *shape: int | None) -> Tensor:
        """Leading axes of size 1 are dropped."""
        if (tensor := tensors.get(f"{prefix}.{name}")) is None:
            raise ValueError(f"{prefix[:150]}.{name} is missing")
        while tensor.ndim > len(shape) and len(tensor) == 1:
            tensor = tensor[0]
        sizes = zip(shape, tensor.shape, strict=False)
        if tensor.ndim != len(shape) or not all(n and want in (None, n) for want, n in sizes):
            raise ValueError(f"{prefix[:150]}.{name} has the wrong shape")
        if not (tensor.is_floating_point() and tensor.float().isfinite().all()):
            raise ValueError(f"{prefix[:150]}.{name} does not hold finite numbers")
        return tensor.float()

    width = len(origin := take("selector.select_mean_diff.weight", None))
    down = take("lora_update.weight", width, None).T
    up = eta * take("lora_degen.weight", width, len(down)).T
    mapping, target = take("bias.weight", width), take("debias.weight", width)
    return SubspaceEdit(
        basis=take("selector.select_weight.weight", width, None).T,
        origin=origin,
        threshold=take("selector.imp_center"),
        slope=take("selector.imp_slope"),
        down=down,
        up=up,
        bias=eta * mapping - up.T @ (down @ target),
    )
