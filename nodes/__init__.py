"""The ComfyUI nodes. Their ids, input names and output positions never change."""

from __future__ import annotations

from comfy_api.latest import ComfyExtension, io

from ..concept_eraser.hosts.comfyui.services import register_folders
from .apply import ApplyGatedEraser
from .check import CheckEraser
from .demo_model import LoadDemoModel
from .fit import FitConceptEraser
from .heatmap import GateHeatmap
from .settings import EraserFitSettings


class ConceptEraserExtension(ComfyExtension):
    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return [
            FitConceptEraser,
            EraserFitSettings,
            ApplyGatedEraser,
            CheckEraser,
            GateHeatmap,
            LoadDemoModel,
        ]


async def comfy_entrypoint() -> ComfyExtension:
    register_folders()
    return ConceptEraserExtension()
