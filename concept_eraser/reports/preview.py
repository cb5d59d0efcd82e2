"""Before and after, for the user to look at."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import torch
from torch import Tensor

from ..concepts.lists import Concept, spellings
from ..concepts.recipe import Recipe
from ..errors import EraserError
from ..files.credits import Credits
from ..files.library import Library
from ..fitting.check.edited_model import EditedModel
from ..fitting.result import Fit, Fitted
from ..models.protocol import Host
from ..models.sampling import Sampler
from ..progress import Progress, ProgressMeter
from .heatmap.drawing import to_image

_CONCEPTS = 4
_STEPS = 20


def compare(
    host: Host,
    edited_model: EditedModel,
    concepts: Sequence[tuple[Concept, Recipe]],
    progress: Progress,
) -> list[Tensor]:
    """For the first concepts that may be shown, two latents each: unedited, and edited."""
    shown = [pair for pair in concepts if pair[1].preset.shows_pictures][:_CONCEPTS]
    if not shown:
        return []
    meter, recipe = ProgressMeter(progress), shown[0][1]
    sigmas = host.sigmas(min(recipe.preset.steps, _STEPS))
    unseen_seed = recipe.seed + 1
    sampler = Sampler(host, recipe.size, sigmas, recipe.cfg, unseen_seed, meter.advance)
    meter.total = sampler.rows(2 * len(shown))
    prompts = [
        own.templates[0].replace("{}", host.quote(spellings(concept.name)[0]))
        for concept, own in shown
    ]
    before = sampler.sample(prompts)
    after = replace(sampler, host=edited_model.host or host).sample(prompts, edited_model.bank)
    return list(torch.stack([before, after], dim=1))


def keep_previews(library: Library, fit: Fit[Fitted], pictures: Sequence[Tensor]) -> None:
    """Put each new file's before and after in its header. A person's face is not passed on."""
    for outcome, picture in zip(fit.fresh, pictures, strict=False):
        if outcome.eraser.kind != "person":
            with suppress(EraserError):  # The fit is saved, and matters more than its picture.
                library.credit(outcome.file, Credits(preview=to_image(picture.clamp(0, 1))))
