"""The trained test models, by name. Importing this starts ComfyUI in process."""

from __future__ import annotations

from concept_eraser.hosts.comfyui.boot import boot

from .server import comfyui_path

boot(comfyui_path(), "--use-pytorch-cross-attention")

from ..models.english.lab import EnglishLab
from ..models.flux.lab import FluxLab
from .lab import Lab

LABS: dict[str, type[Lab]] = {"demo": Lab, "english": EnglishLab, "flux": FluxLab}
