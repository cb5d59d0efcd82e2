"""Translates the names of a UNet's blocks from diffusers' to the original checkpoint's."""

from __future__ import annotations

import re

_BLOCK = re.compile(
    r"(?:(down|up)_blocks[._](\d{1,2})|mid_block)[._]attentions[._](\d{1,2})"
    r"[._]transformer_blocks[._](\d{1,2})"
)


def original_block(name: str, res_blocks: int) -> str | None:
    """A transformer block's name, from one with dots or underscores. `res_blocks` is per level."""
    if not (match := _BLOCK.fullmatch(name)):
        return None
    side, level, place, depth = match.groups()
    number = int(level or 0) * (res_blocks + 1) + int(place)
    outer = {"down": f"input_blocks.{number + 1}", "up": f"output_blocks.{number}"}
    return f"{outer.get(side, 'middle_block')}.1.transformer_blocks.{int(depth)}"
