"""Sieve Fit Settings."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from comfy_api.latest import io

from ..concept_eraser.concepts.help import HELP
from ..concept_eraser.concepts.settings import (
    SEARCH_SPACES,
    SIEVE_LIMITS,
    UNPROMPTED,
    Settings,
    SieveSettings,
    parse_dora_scale,
)
from .sockets import CATEGORY, SettingsSocket

_PRESET = "preset"


def _whole(name: str, tooltip: str) -> io.Input:
    return io.Int.Input(name, default=0, min=0, max=SIEVE_LIMITS[name], tooltip=tooltip)


def _number(name: str, step: float, tooltip: str) -> io.Input:
    return io.Float.Input(
        name, default=0.0, min=0, max=SIEVE_LIMITS[name], step=step, round=False, tooltip=tooltip
    )


class SieveFitSettings(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="ConceptSieveSettings",
            display_name="Sieve Fit Settings",
            category=CATEGORY,
            description="Optional choices for a sieve's fit. Blank or 0 keeps the preset's value.",
            inputs=[
                io.Combo.Input(
                    "unprompted",
                    options=list(UNPROMPTED),
                    tooltip="For auto and distilled: whether to remove the concept from prompts "
                    "that never name it. Choose always if the fit misses a watermark.",
                ),
                _whole("rank", "Of each adapter. 0 means 8, or for siever the paper's."),
                _whole(
                    "train_steps",
                    "0 means 32, or 96 for a thing drawn unasked, or 100 for siever.",
                ),
                _number("learning_rate", 1e-5, "0 means 0.01, or 0.00001 for siever."),
                _whole("layers", "For siever: how many of the best-scoring layers are trained."),
                io.Combo.Input(
                    "search_space",
                    options=[_PRESET, *SEARCH_SPACES],
                    tooltip="For siever: the layers that are scored. Later choices spare more.",
                ),
                io.String.Input(
                    "dora_scale", default="", tooltip="For siever: beta. A number, or infinite."
                ),
                _number(
                    "negation_noise",
                    0.5,
                    "For siever: the noise on the concept's tokens. 0 means 1.",
                ),
                io.Boolean.Input(
                    "linearised",
                    default=True,
                    tooltip="For siever: train the network linearised about its weights. Off "
                    "saves a pass in each step.",
                ),
                io.Boolean.Input("calibrate", default=False, tooltip=HELP["calibrate"]),
                SettingsSocket.Input(
                    "settings",
                    optional=True,
                    tooltip="From Eraser Fit Settings, for prompts, pool, keep and the rest.",
                ),
            ],
            outputs=[
                SettingsSocket.Output(display_name="settings", tooltip="For Fit Concept Sieve.")
            ],
        )

    @classmethod
    def execute(
        cls, search_space: str, dora_scale: str, settings: Settings | None = None, **choices: Any
    ) -> io.NodeOutput:
        space = "" if search_space == _PRESET else search_space
        own = SieveSettings(search_space=space, dora_scale=parse_dora_scale(dora_scale), **choices)
        return io.NodeOutput(replace(settings or Settings(), sieve=own))
