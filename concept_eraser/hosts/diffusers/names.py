"""The original checkpoint's names for the modules of diffusers' networks."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any

_UNET_ENDS = {
    "time_embedding.linear_1": "time_embed.0",
    "time_embedding.linear_2": "time_embed.2",
    "add_embedding.linear_1": "label_emb.0.0",
    "add_embedding.linear_2": "label_emb.0.2",
    "conv_in": "input_blocks.0.0",
    "conv_norm_out": "out.0",
    "conv_out": "out.2",
}
_RESNET = {
    "norm1": "in_layers.0",
    "conv1": "in_layers.2",
    "time_emb_proj": "emb_layers.1",
    "norm2": "out_layers.0",
    "conv2": "out_layers.3",
    "conv_shortcut": "skip_connection",
}
_UNET_PART = re.compile(r"(?:(down|up)_blocks\.(\d+)|mid_block)\.([a-z]+)\.(\d+)\.(.+)")

_POOLED = "time_text_embed.text_embedder.linear_1"
_JOINT = ["attn.to_out.0", "ff.net.0.proj", "ff.net.2"]
_JOINT += ["attn.to_add_out", "ff_context.net.0.proj", "ff_context.net.2"]


def _blocks(prefix: str, *parts: str) -> dict[str, str]:
    pairs = zip(_JOINT, parts, strict=True)
    return {f"transformer_blocks.*.{own}": f"{prefix}.*.{theirs}" for own, theirs in pairs}


_TRANSFORMERS = {
    "flux": {
        "context_embedder": "txt_in",
        _POOLED: "vector_in.in_layer",
        "single_transformer_blocks.*.proj_out": "single_blocks.*.linear2",
        **_blocks(
            "double_blocks", "img_attn.proj", "img_mlp.0", "img_mlp.2",
            "txt_attn.proj", "txt_mlp.0", "txt_mlp.2",
        ),
    },
    "sd3": {
        "context_embedder": "context_embedder",
        _POOLED: "y_embedder.mlp.0",
        **_blocks(
            "joint_blocks", "x_block.attn.proj", "x_block.mlp.fc1", "x_block.mlp.fc2",
            "context_block.attn.proj", "context_block.mlp.fc1", "context_block.mlp.fc2",
        ),
    },
}  # fmt: skip
"""Only the layers that are one and the same in both: the original fuses q, k and v."""


def unet_paths(unet: Any) -> dict[str, str]:
    """Each module's path in diffusers, by its original name."""
    return _paths(unet, lambda path: _in_unet(unet, path))


def transformer_paths(network: Any, family: str) -> dict[str, str]:
    return _paths(network, lambda path: _in_transformer(_TRANSFORMERS[family], path))


def _paths(network: Any, original: Callable[[str], str | None]) -> dict[str, str]:
    own = (path for path, _ in network.named_modules() if not re.search("lora_|base_layer", path))
    return {name: path for path in own if (name := original(path))}


def _in_transformer(table: Mapping[str, str], path: str) -> str | None:
    if not (block := re.fullmatch(r"(\w+_blocks)\.(\d+)\.(.+)", path)):
        return table.get(path)
    return table.get(f"{block[1]}.*.{block[3]}", "").replace("*", block[2])


def _in_unet(unet: Any, path: str) -> str | None:
    if not (match := _UNET_PART.fullmatch(path)):
        return _UNET_ENDS.get(path)
    side, level, kind, place, rest = match.groups()
    if kind == "resnets" and not (rest := _RESNET.get(rest)):
        return None
    if not side:
        return f"middle_block.{1 if kind == 'attentions' else 2 * int(place)}.{rest}"
    each = len(unet.down_blocks[0].resnets) + 1
    first = int(level) * each
    if kind == "downsamplers":
        return f"input_blocks.{first + each}.0.op"
    if kind == "upsamplers":
        attends = hasattr(unet.up_blocks[int(level)], "attentions")
        return f"output_blocks.{first + each - 1}.{1 + attends}.{rest}"
    outer = "input_blocks" if side == "down" else "output_blocks"
    return f"{outer}.{first + int(place) + (side == 'down')}.{int(kind == 'attentions')}.{rest}"
