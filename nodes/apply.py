"""Apply Gated Eraser."""

from __future__ import annotations

from functools import partial
from typing import Any

from comfy_api.latest import io

from ..concept_eraser.concepts.controls import ERASER_STRENGTH, SWITCHED_OFF
from ..concept_eraser.concepts.lists import Concept
from ..concept_eraser.edits.gated.eraser import Eraser
from ..concept_eraser.edits.gated.tally import AJAR
from ..concept_eraser.files.header import ERASER
from ..concept_eraser.hosts.comfyui import services
from ..concept_eraser.hosts.comfyui.apply import add_erasers
from .picking import more_input, name_input, picked_edit, shown, stamp, validate_name
from .sockets import CATEGORY, EraserSocket
from .widgets import folded, widget
from .wiring import merged_away


class ApplyGatedEraser(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="ConceptEraserApply",
            display_name="Apply Gated Eraser",
            category=CATEGORY,
            description="Put it between your model and your sampler, and the model stops drawing "
            "what the erasers erase. Other prompts give the same pictures as before.",
            not_idempotent=True,  # Each of two like nodes hears of its own sampler's run.
            inputs=[
                io.Model.Input("model", tooltip="It is not changed."),
                name_input(ERASER),
                widget(ERASER_STRENGTH),
                EraserSocket.Input(
                    "eraser",
                    optional=True,
                    tooltip="From Fit Concept Eraser. With a name too, both apply.",
                ),
                folded(widget(SWITCHED_OFF, optional=True)),
                more_input(),
            ],
            outputs=[io.Model.Output(tooltip="For a sampler, or for Gate Heatmap.")],
            hidden=[io.Hidden.unique_id, io.Hidden.prompt],
        )

    @classmethod
    def validate_inputs(cls, eraser_name: str | None) -> bool | str:
        return validate_name(eraser_name, ERASER)

    @classmethod
    def fingerprint_inputs(cls, eraser_name: str | None = None, **more: Any) -> str:
        return stamp(eraser_name, ERASER, more.get("more_files", ""))

    @classmethod
    def execute(
        cls,
        model: Any,
        eraser_name: str,
        strength: float,
        eraser: tuple[Eraser, ...] | None = None,
        switched_off: str = "",
        more_files: str = "",
    ) -> io.NodeOutput:
        edit = picked_edit(
            model, ERASER, eraser_name, eraser, strength, 0.0, switched_off, more_files
        )
        listener = partial(_announce, cls.hidden.unique_id, {one.concept for one in edit.fitted})
        services.log(lost := merged_away(cls.hidden.prompt, cls.hidden.unique_id))
        erased = add_erasers(model, edit.bank, listener)
        return io.NodeOutput(erased, ui=shown(model, edit, eraser, lost) | {"strength": [strength]})


def _announce(node_id: str, own: set[Concept], shares: list[tuple[Eraser, float]]) -> None:
    opened = [(e.concept.name, share) for e, share in shares if e.concept in own and share > AJAR]
    services.announce("gates", {"node": node_id, "opened": opened})
