"""The trained test models, by name. Importing this starts ComfyUI in process."""

from __future__ import annotations

from concept_eraser.hosts.comfyui.boot import boot

from .server import comfyui_path

boot(comfyui_path(), "--use-pytorch-cross-attention")

from .english.lab import EnglishLab  # noqa: E402
from .flux.lab import FluxLab  # noqa: E402
from .lab import Lab  # noqa: E402

LABS: dict[str, type[Lab]] = {"demo": Lab, "english": EnglishLab, "flux": FluxLab}
