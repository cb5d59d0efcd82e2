"""Check Eraser."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from comfy_api.latest import io

from ..concept_eraser.concepts.lists import parse_concepts
from ..concept_eraser.concepts.presets import KINDS
from ..concept_eraser.concepts.settings import Settings
from ..concept_eraser.files.checks import remember
from ..concept_eraser.fitting.check.edited_model import EditedModel
from ..concept_eraser.fitting.checking import check_model, verdicts_of
from ..concept_eraser.hosts.comfyui import services
from ..concept_eraser.hosts.comfyui.apply import bank_of
from ..concept_eraser.hosts.comfyui.host import ComfyHost
from ..concept_eraser.hosts.comfyui.latents import size_of
from ..concept_eraser.hosts.comfyui.merge import sieves_of, without_sieves
from ..concept_eraser.hosts.comfyui.model import ComfyModel
from ..concept_eraser.hosts.comfyui.pictures import judge_of
from ..concept_eraser.reports.preview import compare
from ..concept_eraser.reports.report import check_report, understood
from .fitting import judge_input, report_output, show
from .previews import reported, side_by_side
from .sockets import CATEGORY, SettingsSocket


class CheckEraser(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="ConceptEraserCheck",
            display_name="Check Eraser",
            category=CATEGORY,
            description="Draws test pictures, and says whether each concept is gone and the rest "
            "is intact. Use it on a downloaded eraser, or on another checkpoint.",
            is_output_node=True,
            inputs=[
                io.Model.Input("model", tooltip="From Apply or Merge, or any patched model."),
                io.Clip.Input("clip", tooltip="Its text encoder."),
                io.String.Input(
                    "concepts",
                    multiline=True,
                    default="",
                    placeholder="Leave blank to check the concepts of the model's erasers",
                    tooltip="What should be gone. Blank means the concepts of the model's erasers.",
                ),
                io.Combo.Input(
                    "kind",
                    options=list(KINDS),
                    tooltip="What the typed concepts are. Erasers know their own kind.",
                ),
                SettingsSocket.Input(
                    "settings",
                    optional=True,
                    tooltip="From Eraser Fit Settings: your prompts, pool, keep, steps and CFG.",
                ),
                io.Latent.Input(
                    "latent",
                    optional=True,
                    tooltip="Sets the size to check at. Without it, the model's native size.",
                ),
                io.Vae.Input(
                    "vae", optional=True, tooltip="Shows before and after, except for explicit."
                ),
                io.Model.Input(
                    "original",
                    optional=True,
                    tooltip="The model before it was edited. Needed only for an edit made by "
                    "other nodes, such as a LoRA.",
                ),
                judge_input(),
            ],
            outputs=[report_output()],
            hidden=[io.Hidden.unique_id],
        )

    @classmethod
    def execute(
        cls,
        model: Any,
        clip: Any,
        concepts: str,
        kind: str,
        settings: Settings | None = None,
        latent: dict[str, Any] | None = None,
        vae: Any = None,
        original: Any = None,
        clip_vision: Any = None,
    ) -> io.NodeOutput:
        if (sieves := sieves_of(model)) and original is None:
            original = without_sieves(model)
        host, progress = ComfyHost(original or model, clip), services.progress_bar()
        edited_model = EditedModel(bank_of(model), ComfyHost(model, clip) if original else None)
        size = size_of(model, latent)
        if typed := parse_concepts(concepts):
            show(cls, understood(typed, kind))
        with services.status_line(cls.hidden.unique_id) as status:
            checked = check_model(
                host,
                edited_model,
                services.library(),
                concepts,
                kind,
                settings,
                size,
                progress,
                status,
                sieves,
                judge=judge_of(model, vae, clip_vision),
            )
        members = edited_model.bank.members if edited_model.bank else ()
        own: list[Any] = [*(member.eraser for member in members if member.strength == 1), *sieves]
        remember(services.library().home, ComfyModel(model).checkpoint(), verdicts_of(own, checked))
        report, pictures = check_report(checked), []
        drawn = [one for one in checked if one.recipe.preset.shows_pictures]
        if vae is not None:
            before, after = (ComfyHost(m, clip, shown=True) for m in (original or model, model))
            asked = [(one.prompted, one.recipe) for one in drawn]
            pairs = compare(before, replace(edited_model, host=after), asked, progress)
            pictures = side_by_side(host, pairs, vae)
        captions = [one.concept.name for one in drawn]
        return io.NodeOutput(str(report), ui=reported(cls, report, pictures, captions))
