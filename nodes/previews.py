"""Pictures that a node shows on itself."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from comfy_api.latest import ui
from torch import Tensor

from ..concept_eraser.hosts.comfyui.host import ComfyHost


def side_by_side(node: Any, host: ComfyHost, pairs: Sequence[Tensor], vae: Any) -> dict[str, Any]:
    """One picture for each pair of latents, as a node's UI output."""
    if not pairs:
        return {}
    pictures = torch.stack([torch.cat(list(host.decode(pair, vae)), dim=1) for pair in pairs])
    return ui.PreviewImage(pictures, cls=node).as_dict()
