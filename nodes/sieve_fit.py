"""Fit Concept Sieve."""

from __future__ import annotations

from typing import Any

from comfy_api.latest import io

from ..concept_eraser.files.header import SIEVE
from .fitting import fit_inputs, report_output, run_fit
from .given_files import FitNode
from .sockets import CATEGORY, SieveSocket


class FitConceptSieve(FitNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="ConceptSieveFit",
            display_name="Fit Concept Sieve",
            category=CATEGORY,
            description="Trains an edit of the weights for each concept and saves it in "
            "models/erasers. Unlike a gated eraser it stays in a saved checkpoint, and removes "
            "things that no prompt names, such as watermarks.",
            is_output_node=True,
            inputs=fit_inputs(SIEVE, "From Eraser Fit Settings or Sieve Fit Settings."),
            outputs=[
                SieveSocket.Output(display_name="sieve", tooltip="For Concept Sieve Merge."),
                report_output(),
            ],
            hidden=[io.Hidden.unique_id],
        )

    @classmethod
    def execute(cls, **inputs: Any) -> io.NodeOutput:
        return run_fit(cls, SIEVE, **inputs)
