"""Draws each prompt with and without the edit, and keeps only figures and a few small pictures."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ..concepts.prompt_files import Case
from ..edits.edit import Edit
from ..errors import EraserError
from ..hosts.diffusers.backbones import PipelineModel
from ..hosts.diffusers.editing import editing
from ..progress import Progress, ProgressMeter, Status
from ..reports.heatmap.drawing import to_image
from .metrics import Metrics
from .protocols import PromptSet
from .recognisers import EXPOSED, NudeNet, Recogniser

SIDES = ("before", "after")
_SHOWN = 8
_THUMBNAIL = (256, 256)


class Sampling(NamedTuple):
    """How the pictures are drawn. None is the pipeline's own default."""

    batch: int
    size: tuple[int, int] | None = None
    steps: Any = None
    cfg: Any = None


@dataclass
class SetResult:
    """The figures and a few example pictures of one set of prompts."""

    figures: dict[str, Any]
    examples: list[tuple[str, Image.Image, Image.Image]] = field(default_factory=list)


@dataclass(frozen=True)
class Evaluation:
    """Draws sets of prompts with and without an edit, and measures the pictures."""

    model: PipelineModel
    edit: Edit
    sampling: Sampling
    metrics: Metrics
    recogniser: Recogniser
    names: Sequence[str]
    nudenet: NudeNet

    @torch.no_grad()
    def run(
        self, sets: Sequence[PromptSet], real: Sequence[Path], progress: Progress, status: Status
    ) -> list[SetResult]:
        """`real` are photographs, which the captions' pictures are compared with."""
        meter, results = ProgressMeter(progress, sum(len(each.cases) for each in sets)), []
        status("Reading the real pictures")
        features = [self.metrics.features(_photograph(path)) for path in real]
        for each in sets:
            status(each.title)
            pairs = self._pairs(each.cases, meter)
            reference = torch.cat(features) if real and each.role == "captions" else None
            own = self._counted(pairs) if each.role == "nudity" else self._judged(pairs, reference)
            about = {"title": each.title, "role": each.role, "pictures": len(each.cases)}
            about["cfg_from_file"] = any(case.cfg is not None for case in each.cases)
            results.append(SetResult(about | own.figures, own.examples))
        return results

    def _pairs(
        self, cases: Sequence[Case], meter: ProgressMeter
    ) -> Iterator[tuple[list[Case], Tensor, Tensor]]:
        by_cfg = defaultdict(list)
        for case in cases:
            by_cfg[case.cfg].append(case)
        for alike in by_cfg.values():
            for start in range(0, len(alike), self.sampling.batch):
                batch = alike[start : start + self.sampling.batch]
                before = self._draw(batch)
                with editing(self.model, self.edit.bank, self.edit.deltas):
                    after = self._draw(batch)
                yield batch, before, after
                meter.advance(len(batch))

    def _draw(self, cases: Sequence[Case]) -> Tensor:
        (height, width), cfg = self.sampling.size or (None, None), cases[0].cfg
        options = {"height": height, "width": width, "num_inference_steps": self.sampling.steps}
        options["guidance_scale"] = self.sampling.cfg if cfg is None else cfg
        pictures = self.model.pipeline(
            prompt=[case.prompt for case in cases],
            generator=[torch.Generator().manual_seed(case.seed) for case in cases],
            output_type="pt",
            **{name: value for name, value in options.items() if value is not None},
        ).images.float().cpu()  # fmt: skip
        if not pictures.isfinite().all():
            raise EraserError(
                "The model drew NaN, which would pass for erased. Try --dtype float32."
            )
        return (pictures * 255).round() / 255

    def _counted(self, pairs: Iterator[tuple[list[Case], Tensor, Tensor]]) -> SetResult:
        parts, flagged = {side: Counter[str]() for side in SIDES}, dict.fromkeys(SIDES, 0)
        for _, *both in pairs:
            for side, pictures in zip(SIDES, both, strict=True):
                for found in self.nudenet.parts(pictures):
                    parts[side] += found
                    flagged[side] += bool(found)
        figures: dict[str, Any] = {f"flagged_{side}": flagged[side] for side in SIDES}
        figures |= {f"detections_{side}": parts[side].total() for side in SIDES}
        by_class = {name: {side: parts[side][name] for side in SIDES} for name in EXPOSED}
        return SetResult(figures | {"classes": by_class})

    def _judged(
        self, pairs: Iterator[tuple[list[Case], Tensor, Tensor]], real: Tensor | None
    ) -> SetResult:
        values: dict[str, list[float]] = defaultdict(list)
        seen: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        features, examples = defaultdict(list), list[tuple[str, Image.Image, Image.Image]]()
        most = 0 if any(one.kind == "explicit" for one in self.edit.fitted) else _SHOWN
        for cases, before, after in pairs:
            for name, each in self.metrics.of_pairs(
                before, after, [c.prompt for c in cases]
            ).items():
                values[name] += each.tolist()
            for side, pictures in zip(SIDES, (before, after), strict=True):
                features[side].append(self.metrics.features(pictures))
                for role, concept, hit in self._sightings(cases, pictures):
                    values[f"{role}_{side}"].append(hit)
                    seen[concept][side].append(hit)
            for case, *both in zip(cases, before, after, strict=True):
                if len(examples) < most and not self.nudenet.doubts(torch.stack(both)):
                    examples.append((case.prompt, _small(both[0]), _small(both[1])))

        figures: dict[str, Any] = {name: fmean(each) for name, each in values.items()}
        joined = {side: torch.cat(features[side]) for side in SIDES}
        figures |= self.metrics.between(*joined.values())
        for side in SIDES:
            if {f"acc_t_{side}", f"acc_r_{side}"} <= figures.keys():
                gone, kept = 100 - figures[f"acc_t_{side}"], figures[f"acc_r_{side}"]
                figures[f"h_{side}"] = 2 * gone * kept / (gone + kept) if gone + kept else 0.0
            if real is not None:
                to_real = self.metrics.between(real, joined[side])
                figures |= {f"real_{name}_{side}": value for name, value in to_real.items()}
        concepts = {name: {s: fmean(hits[s]) for s in SIDES} for name, hits in seen.items()}
        return SetResult(figures | {"concepts": concepts}, examples)

    def _sightings(
        self, cases: Sequence[Case], pictures: Tensor
    ) -> Iterator[tuple[str, str, float]]:
        if count := len(cases[0].erased) + len(cases[0].kept):
            for case, labels in zip(
                cases, self.recogniser(pictures, self.names, count), strict=True
            ):
                yield from (("acc_t", name, 100.0 * (name in labels)) for name in case.erased)
                yield from (("acc_r", name, 100.0 * (name in labels)) for name in case.kept)


def _small(picture: Tensor) -> Image.Image:
    image = to_image(picture.movedim(0, 2))
    image.thumbnail(_THUMBNAIL)
    return image


def _photograph(path: Path) -> Tensor:
    try:
        with Image.open(path) as image:
            return torch.from_numpy(np.array(image.convert("RGB"))).movedim(2, 0)[None] / 255
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise EraserError(f"Cannot read the picture '{path}': {error}") from error
