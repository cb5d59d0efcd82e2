"""Tells the positive prompt's rows of a batch from the negative one's."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ...models.protocol import Area, Chunk
from ..common.unet import Options


class Roles:
    """One sampler's conditionings. Guiders order them differently, but each has an id."""

    def __init__(
        self, guider: Any, size: Sequence[int], is_negative: Callable[[str], bool]
    ) -> None:
        """`is_negative` is asked about the guider's name for each of its prompts."""

        def by_id(negative: bool) -> dict[Any, Options]:
            named = (conds for name, conds in guider.conds.items() if is_negative(name) == negative)
            return {cond.get("uuid"): cond for conds in named for cond in conds or ()}

        self._size, self._positive, self._negative = tuple(size), by_id(False), by_id(True)
        self._negative_first = "middle" in guider.conds  # As DualCFGGuider numbers them.

    def chunk(self, number: int, uuid: Any, size: Sequence[int]) -> Chunk:
        positive = self._positive.get(uuid)
        if (positive is None) != (uuid not in self._negative):
            conditional = positive is not None
        else:  # The negative prompt that ComfyUI makes for an area shares the positive's id.
            conditional = (number == 0) != self._negative_first
        if area := (positive or {}).get("area"):
            return Chunk(conditional, Area(area[-2], area[-1], size[0], size[1]))
        whole = tuple(size) == self._size
        return Chunk(conditional, Area(0, 0, size[0], size[1]) if whole else None)


def chunks_of(options: Options, shape: Sequence[int], roles: Roles | None) -> tuple[Chunk, ...]:
    numbers, uuids = options.get("cond_or_uncond") or [0], options.get("uuids", ())
    if shape[0] % len(numbers):
        # Another node has rearranged the rows: editing all is the safe side.
        return (Chunk(conditional=True),)
    if roles is None or len(uuids) != len(numbers):
        return tuple(Chunk(number == 0) for number in numbers)
    return tuple(roles.chunk(n, uuid, shape[-2:]) for n, uuid in zip(numbers, uuids, strict=True))
