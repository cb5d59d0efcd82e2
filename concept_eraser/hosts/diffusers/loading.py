"""Opens a checkpoint file, a diffusers folder or a hub id as a pipeline."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import diffusers
import torch
from safetensors import SafetensorError, safe_open

from ...errors import EraserError
from ...models.memory import out_of_memory

_PICKLES = (".ckpt", ".pt", ".pth", ".bin")
_MARKS = {
    "double_blocks.0.img_attn": "FluxTransformer2DModel",
    "joint_blocks.0.x_block": "SD3Transformer2DModel",
    "conditioner.embedders.1": "StableDiffusionXLPipeline",
    "conditioner.embedders.0": "StableDiffusionXLImg2ImgPipeline",
    "input_blocks.0.0": "StableDiffusionPipeline",
}
"""Part of a tensor's name, and the class that loads a file which has it."""
_NO_CHECKER = {"safety_checker": None, "feature_extractor": None, "requires_safety_checker": False}
"""It blacks pictures out, which a measurement would take for an erasure."""


def load_pipeline(
    source: str, device: str = "", dtype: str = "", base: str = "", offload: bool = False
) -> Any:
    """`base` is a folder or hub id with what a checkpoint file lacks."""
    target = usable_device(device)
    try:
        pipeline = _load(source, base, target, getattr(torch, dtype) if dtype else None)
        return placed(pipeline, target, offload)
    except EraserError:
        raise
    except Exception as error:  # The loaders raise errors of many kinds, down to bare Exception.
        if out_of_memory(error):
            raise
        reason = " ".join(str(error).split())[:500]
        raise EraserError(f"Cannot load '{source}': {reason}") from error


def placed(pipeline: Any, device: torch.device, offload: bool) -> Any:
    """On its device, and with no progress bar of its own."""
    if offload and device.type != "cpu":
        pipeline.enable_model_cpu_offload(device=device)
    else:
        pipeline.to(device)
    pipeline.set_progress_bar_config(disable=True)
    return pipeline


def usable_device(name: str = "") -> torch.device:
    """Without a name, the best that there is."""
    found = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    best = next(filter(found.get, found), "cpu")
    try:
        return torch.zeros(1, device=name or best).device
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).splitlines()[0][:200]
        raise EraserError(f"The device '{name}' cannot be used: {reason}") from None


def _load(source: str, base: str, device: torch.device, dtype: torch.dtype | None) -> Any:
    def precision(transformer: bool) -> torch.dtype:
        half = torch.bfloat16 if transformer else torch.float16
        return dtype or (torch.float32 if device.type == "cpu" else half)

    path = Path(source)
    if path.suffix.lower() in _PICKLES and not path.is_dir():
        raise EraserError(
            f"'{path.name}' is a pickle, which can run code when it is opened. Convert it to "
            "safetensors."
        )
    if path.is_file():
        kind, names = _kind_of(path)
        options = {"torch_dtype": precision(not kind.endswith("Pipeline"))}
        return _from_file(path, kind, names, base, options)
    if path.is_dir() and not (path / "model_index.json").exists():
        raise EraserError(f"'{source}' is not a diffusers folder: it has no model_index.json.")
    if not path.is_dir() and (path.suffix == ".safetensors" or not _is_hub_id(source)):
        raise EraserError(
            f"'{source}' was not found. Give a checkpoint file, a diffusers folder, a hub id such "
            "as CompVis/stable-diffusion-v1-4, or demo."
        )
    parts = diffusers.DiffusionPipeline.load_config(source)
    return diffusers.DiffusionPipeline.from_pretrained(
        source, torch_dtype=precision("transformer" in parts), use_safetensors=True,
        **(_NO_CHECKER if "safety_checker" in parts else {}),
    )  # fmt: skip


def _is_hub_id(source: str) -> bool:
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source))


def _kind_of(path: Path) -> tuple[str, list[str]]:
    """The class that loads it, and its tensors' names."""
    try:
        with safe_open(path, "pt") as file:
            names = " ".join(keys := list(file.keys()))
    except SafetensorError as error:
        raise EraserError(f"'{path.name}' is not a safetensors file, or is cut short.") from error
    kind = next((kind for mark, kind in _MARKS.items() if mark in names), None)
    if kind and "lora" not in names and "records" not in names:  # Those have such names too.
        return kind, keys
    raise EraserError(f"'{path.name}' is not a checkpoint of SD1.x, SD2.x, SDXL, SD3 or Flux.")


def _from_file(path: Path, kind: str, names: list[str], base: str, options: dict[str, Any]) -> Any:
    load = getattr(diffusers, kind).from_single_file
    if kind.endswith("Pipeline"):
        if not base and any(name.startswith("cond_stage_model.model.") for name in names):
            raise EraserError(
                f"'{path.name}' is SD2.x, whose files do not say what they predict. Give --base, "
                "the diffusers folder or hub id of the 512 or 768 pixel model that it comes from."
            )
        pipeline = load(str(path), config=base or None, **options)
        if "v_pred" in names:  # A mark that ComfyUI reads, and diffusers does not.
            pipeline.scheduler = diffusers.EulerDiscreteScheduler.from_config(
                pipeline.scheduler.config, prediction_type="v_prediction",
                rescale_betas_zero_snr="ztsnr" in names, timestep_spacing="trailing",
            )  # fmt: skip
        return pipeline
    if not base:
        raise EraserError(
            f"Only the transformer is read from '{path.name}'. Give --base, a diffusers folder or "
            "hub id of the same family, for its text encoders."
        )
    network = load(str(path), config=base, subfolder="transformer", **options)
    return diffusers.DiffusionPipeline.from_pretrained(
        base, transformer=network, use_safetensors=True, **options
    )
