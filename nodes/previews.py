"""Pictures that a node shows on itself."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from comfy_api.latest import ui
from torch import Tensor

from ..concept_eraser.hosts.comfyui.host import ComfyHost
from ..concept_eraser.reports.sections import Report


def side_by_side(host: ComfyHost, pairs: Sequence[Tensor], vae: Any) -> list[Tensor]:
    """One picture for each pair of latents."""
    return [torch.cat(list(host.decode(pair, vae)), dim=1).float().cpu() for pair in pairs]


def reported(
    node: Any, report: Report, pictures: Sequence[Tensor] = (), captions: Sequence[str] = (),
    files: Sequence[str] = (),
) -> dict[str, Any]:  # fmt: skip
    """What a node sends to the editor. The previews in `files` of the library come last."""
    page = report.as_json() | {"captions": captions[: len(pictures)], "files": files}
    return {"report": [str(report)], "page": [page], **_previewed(node, pictures)}


def _previewed(node: Any, pictures: Sequence[Tensor]) -> dict[str, Any]:
    return ui.PreviewImage(torch.stack(list(pictures)), cls=node).as_dict() if pictures else {}
