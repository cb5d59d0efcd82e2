"""Fit Concept Eraser."""

from __future__ import annotations

from typing import Any

from comfy_api.latest import io

from ..concept_eraser.concepts.presets import KINDS
from ..concept_eraser.concepts.settings import Settings
from ..concept_eraser.fitting import METHODS, fit_erasers
from ..concept_eraser.hosts.comfyui import services
from ..concept_eraser.hosts.comfyui.host import ComfyHost
from ..concept_eraser.report import before_and_after, write_report
from .previews import side_by_side
from .sockets import CATEGORY, EraserSocket, SettingsSocket


class FitConceptEraser(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="ConceptEraserFit",
            display_name="Fit Concept Eraser",
            category=CATEGORY,
            description="Makes an eraser for each concept and saves it in models/erasers. "
            "A concept that was fitted before is reused at once.",
            is_output_node=True,
            inputs=[
                io.Model.Input("model", tooltip="The model that should stop drawing the concepts."),
                io.Clip.Input("clip", tooltip="Its text encoder."),
                io.String.Input(
                    "concepts",
                    multiline=True,
                    default="",
                    placeholder="What to erase: Van Gogh, Claude Monet",
                    tooltip='Commas or line breaks separate concepts. Put "quotes" around a name '
                    "with a comma in it, and | between other names of one concept.",
                ),
                io.Combo.Input(
                    "kind",
                    options=list(KINDS),
                    tooltip="What the concepts are. explicit needs no concepts typed.",
                ),
                io.Combo.Input(
                    "method",
                    options=list(METHODS),
                    tooltip="auto fits, checks the result and retries if it is poor. paired is its "
                    "cheap first fit, unchecked. gloce is the published method, unchecked.",
                ),
                SettingsSocket.Input(
                    "settings", optional=True, tooltip="From Eraser Fit Settings."
                ),
                io.Latent.Input(
                    "latent",
                    optional=True,
                    tooltip="Sets the size to fit at. Without it, the model's native size.",
                ),
                io.Vae.Input(
                    "vae",
                    optional=True,
                    tooltip="Shows before and after for new fits, except explicit ones.",
                ),
            ],
            outputs=[
                EraserSocket.Output(display_name="eraser", tooltip="For Apply Gated Eraser."),
                io.String.Output(display_name="report", tooltip="Read it with Preview as Text."),
            ],
            hidden=[io.Hidden.unique_id],
        )

    @classmethod
    def execute(
        cls,
        model: Any,
        clip: Any,
        concepts: str,
        kind: str,
        method: str,
        settings: Settings | None = None,
        latent: dict[str, Any] | None = None,
        vae: Any = None,
    ) -> io.NodeOutput:
        host, progress = ComfyHost(model, clip), services.progress_bar()
        size = tuple(latent["samples"].shape[-2:]) if latent else None
        with services.status_line(cls.hidden.unique_id) as status:
            fit = fit_erasers(
                host, services.library(), concepts, kind, method, settings, size, progress, status
            )
        report = write_report(fit)
        shown: dict[str, Any] = {"report": [report]}
        if vae is not None:
            shown |= side_by_side(cls, host, before_and_after(host, fit, progress), vae)
        return io.NodeOutput(fit.erasers, report, ui=shown)
