"""Load Demo Model."""

from __future__ import annotations

from comfy_api.latest import io

from ..concept_eraser.demo import model, world
from .sockets import CATEGORY


class LoadDemoModel(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="ConceptEraserDemoModel",
            display_name="Load Demo Model",
            category=CATEGORY,
            description="A tiny model for trying erasers with no checkpoint. Sample it at "
            f"192 x 192, 12 steps, CFG 3. Its invented artists: {', '.join(world.STYLES)}. "
            f"Its objects: {', '.join(world.OBJECTS)}.",
            inputs=[],
            outputs=[io.Model.Output(), io.Clip.Output(), io.Vae.Output()],
        )

    @classmethod
    def execute(cls) -> io.NodeOutput:
        return io.NodeOutput(*model.load())
