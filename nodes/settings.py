"""Eraser Fit Settings."""

from __future__ import annotations

from typing import Any

from comfy_api.latest import io

from ..concept_eraser.concepts.help import HELP
from ..concept_eraser.concepts.settings import LIMITS, Settings
from .sockets import CATEGORY, SettingsSocket


def _text(name: str, tooltip: str, multiline: bool = True) -> io.Input:
    placeholder = f"{name}: {tooltip}" if multiline else None
    return io.String.Input(
        name, default="", multiline=multiline, placeholder=placeholder, tooltip=tooltip
    )


def _whole(name: str, tooltip: str, optional: bool = False) -> io.Input:
    return io.Int.Input(
        name, default=0, min=0, max=LIMITS[name], tooltip=tooltip, optional=optional
    )


def _number(name: str, tooltip: str, optional: bool = False) -> io.Input:
    return io.Float.Input(
        name, default=0.0, min=0, max=LIMITS[name], step=0.05, tooltip=tooltip, optional=optional
    )


class EraserFitSettings(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="ConceptEraserSettings",
            display_name="Eraser Fit Settings",
            category=CATEGORY,
            description="Optional choices for a fit. Blank or 0 keeps the preset's value.",
            inputs=[
                _text("templates", HELP["templates"]),
                _text("pool", HELP["pool"]),
                _text("keep", HELP["keep"]),
                _text("replace_with", HELP["replace_with"], multiline=False),
                _text(
                    "surrogate",
                    "For gloce: a general term for such concepts, like 'famous artist'.",
                    multiline=False,
                ),
                _text("example_prompts", HELP["example_prompts"]),
                _whole("steps", HELP["steps"]),
                _number("cfg", HELP["cfg"]),
                _whole("fit_seed", HELP["fit_seed"]),
                _number(
                    "tau1",
                    "For gloce: how far beyond the look-alikes a gate opens. Lower erases more and "
                    "spares less. 0 means 2.5, or 1.5 for explicit.",
                    optional=True,
                ),
                _number(
                    "eta",
                    "How strongly the replacement is drawn. 0 means 1, or 5 for explicit.",
                    optional=True,
                ),
                _whole("pictures", HELP["pictures"], optional=True),
                io.Boolean.Input(
                    "edit_negative",
                    default=False,
                    optional=True,
                    tooltip="Also edit the negative prompt's pass, as the GLoCE paper does. It "
                    "cancels a negative prompt that names the concept.",
                ),
                io.Boolean.Input("refit", default=False, optional=True, tooltip=HELP["refit"]),
            ],
            outputs=[SettingsSocket.Output(display_name="settings", tooltip="For a Fit node.")],
        )

    @classmethod
    def execute(cls, **choices: Any) -> io.NodeOutput:
        return io.NodeOutput(Settings(**choices))
