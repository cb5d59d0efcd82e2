"""Records each picture's gates in a job's last pass, and adds their heatmaps to the results."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ..edits.gated.bank import Bank, Gates
from ..models.protocol import Area, Site
from ..reports.heatmap.drawing import draw_heatmap, to_image
from ..reports.heatmap.recording import Recording

_WAITING, _DRAWN = "concept_eraser_recordings", "concept_eraser_heatmaps"


class HeatmapRecorder:
    """Sorts the gates of a batch's rows into one recording for each picture."""

    def __init__(self, pictures: int) -> None:
        self._pictures = pictures
        self._pass: tuple[Any, ...] = ()
        self.recordings: list[Recording] = []
        self.tiled = False

    def begin_step(
        self, bank: Bank, hires: bool, size: tuple[int, int], prompts: Any, by_prompt: bool
    ) -> None:
        """With AND, Forge's rows go `by_prompt` and then by picture, and A1111's the other way."""
        concepts = [member.eraser.concept.name for member in bank.members]
        if (concepts, hires, size) != self._pass:
            self._pass, self.size = (concepts, hires, size), size
            self._layers, self._levels = list[str](), list[float]()
            self.recordings = [
                Recording(concepts, self._layers, self._levels) for _ in range(self._pictures)
            ]
        each = [1] * self._pictures if by_prompt else map(len, prompts.batch)
        self._owners = [picture for picture, rows in enumerate(each) for _ in range(rows)]
        self._rows = Counter[str]()

    def take_rows(self, tries: Sequence[HeatmapRecorder]) -> None:
        """Each picture's recording is that of the try which was kept for it."""
        if all(one.recordings for one in tries):
            self.recordings = [one.recordings[row] for row, one in enumerate(tries)]

    def observe(self, site: Site, chunk: Any, gates: Gates) -> None:
        if not self.recordings or site.grid not in _grids(self.size):
            self.tiled = True
            return
        if site.layer not in self._layers:
            self._layers.append(site.layer)
        if site.noise_level not in self._levels:
            self._levels.append(site.noise_level)
        whole = chunk._replace(area=Area(0, 0, *self.size))
        for row in range(len(gates.value)):
            owner = self._owners[self._rows[site.layer] % len(self._owners)]
            self._rows[site.layer] += 1
            self.recordings[owner].observe(site, whole, gates.row(row))


def keep_recordings(p: Any, recorder: HeatmapRecorder) -> None:
    usable = not recorder.tiled and all(recording.levels for recording in recorder.recordings)
    setattr(p, _WAITING, [(each, recorder.size) for each in recorder.recordings] if usable else [])
    if not usable:
        cause = "the picture is drawn in tiles" if recorder.tiled else "no gated eraser is on"
        p.comment(f"Concept Eraser: there is no heatmap, because {cause}.")


def draw_next(p: Any, image: Any) -> None:
    """Call it with each of a batch's pictures in turn."""
    if waiting := getattr(p, _WAITING, None):
        recording, size = waiting.pop(0)
        picture = torch.from_numpy(np.array(image.convert("RGB"))) / 255
        heatmap = draw_heatmap(recording, picture[None], size)
        drawn = [to_image(heatmap.overlay[0]), to_image(heatmap.grid[0])]
        setattr(p, _DRAWN, [*getattr(p, _DRAWN, ()), *drawn])


def add_to_results(p: Any, processed: Any) -> None:
    for image in vars(p).pop(_DRAWN, ()):
        processed.images.append(image)
        processed.infotexts.append(processed.info)


def _grids(size: tuple[int, int]) -> list[tuple[int, int]]:
    return [(-(-size[0] // step), -(-size[1] // step)) for step in (1, 2, 4, 8)]
