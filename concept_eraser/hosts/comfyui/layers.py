"""Finds a ComfyUI model's family and cross-attention layers by looking at it."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import comfy.supported_models as supported
import torch
from torch import Tensor

from ...errors import EraserError
from ..families import Architecture
from ..protocol import Chunk, Site

PATCH_POINT = "attn2_output_patch"
INPUT_POINT = "attn2_patch"
_INPUTS = "concept_eraser_inputs"

Options = dict[str, Any]

_CROSS_ATTENTION = re.compile(
    r"(?:(input|output)_blocks\.(\d+)|middle_block)\.\d+\.transformer_blocks\.(\d+)\.attn2$"
)
_FAMILIES = (
    (supported.SDXLRefiner, "sdxl-refiner"),
    (supported.SDXL, "sdxl"),
    (supported.SD20, "sd2"),
    (supported.SD15, "sd15"),
)


@dataclass(frozen=True)
class Layers:
    architecture: Architecture
    names: Mapping[tuple[str, int, int], str]
    """By where ComfyUI tells a patch that it is: block kind, block number and depth."""

    @classmethod
    def of(cls, model: Any) -> Layers:
        config = getattr(model.model, "model_config", None)
        known = (name for kind, name in _FAMILIES if isinstance(config, kind))
        family = getattr(type(config), "concept_eraser_family", None) or next(known, None)
        if family is None:
            raise EraserError(
                f"{type(config or model.model).__name__} models are not supported. Erasers work on "
                "SD1.x, SD2.x and SDXL."
            )
        names, widths, context_width = {}, {}, 0
        for path, module in model.get_model_object("diffusion_model").named_modules():
            if match := _CROSS_ATTENTION.search(path):
                names[match[1] or "middle", int(match[2] or 0), int(match[3])] = match[0]
                widths[match[0]] = module.to_out[0].out_features
                context_width = module.to_k.in_features
        if not names:
            raise EraserError(
                "This model has no cross-attention layers that can be edited, as happens with a "
                "TensorRT engine. Load the checkpoint itself."
            )
        return cls(Architecture(family, context_width, widths), names)

    def site(self, options: Options, level: float, chunks: tuple[Chunk, ...]) -> Site:
        """Where a patch is running, from the options that ComfyUI gives it."""
        kind, number = options["block"]
        height, width = options["activations_shape"][-2:]
        name = self.names[kind, number, options["block_index"]]
        return Site(name, (height, width), level, chunks, *options.pop(_INPUTS, ()))


def note_inputs(queries: Tensor, text: Tensor, values: Any, options: Options) -> tuple[Any, ...]:
    """A patch for `INPUT_POINT`. A block gives the same options to its output's patches."""
    options[_INPUTS] = queries, text
    return queries, text, values


def note_inputs_last(options: Options) -> None:
    """Regional prompting nodes swap the text in a patch of their own, so ours must follow it."""
    patches = options.setdefault("patches", {})
    others = [patch for patch in patches.get(INPUT_POINT, ()) if patch is not note_inputs]
    patches[INPUT_POINT] = [*others, note_inputs]


def noise_level(sampling: Any, sigma: float) -> float:
    """The noise-to-signal ratio at a sigma, found by having the model mix noise and signal."""
    noise, signal = torch.eye(2, dtype=torch.float64)
    mixed = sampling.noise_scaling(torch.tensor(sigma, dtype=torch.float64), noise, signal)
    return float(mixed[0] / mixed[1]) if mixed[1] > 0 else math.inf
