"""Fingerprints a ComfyUI MODEL and CLIP."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from ..fingerprint import digest, weights_digest
from ..protocol import Fingerprint

_DENOISER = "diffusion_model."
_OFTEN_ABSENT = ("text_projection", "logit_scale")
"""SD1 checkpoints lack these, and ComfyUI then leaves them as uninitialised memory."""


def checkpoint_digest(model: Any) -> str:
    weights = _own_weights(model, _DENOISER)
    return weights_digest({name.removeprefix(_DENOISER): w for name, w in weights.items()})


def fingerprint(model: Any, clip: Any) -> Fingerprint:
    text_weights = {
        name: weight
        for name, weight in _own_weights(clip.patcher).items()
        if not any(part in name for part in _OFTEN_ABSENT)
    }
    sampling = model.get_model_object("model_sampling")
    options = model.model_options["transformer_options"]
    attention_patches = [
        {point: patches for point, patches in options.get(kind, {}).items() if patches}
        for kind in ("patches", "patches_replace")
    ]
    return Fingerprint(
        checkpoint=checkpoint_digest(model),
        text_encoder=digest([weights_digest(text_weights), clip.layer_idx]),
        sampling=digest([type(sampling).__mro__, sampling.sigmas]),
        patches=digest([model.patches, clip.patcher.patches, attention_patches]),
    )


def _own_weights(patcher: Any, prefix: str = "") -> dict[str, Tensor]:
    """Without patches, even while another clone's LoRAs are loaded into the shared modules."""
    weights = {name: entry[0][0] for name, entry in patcher.get_key_patches().items()}
    return {n: w for n, w in weights.items() if n.startswith(prefix) and isinstance(w, Tensor)}
