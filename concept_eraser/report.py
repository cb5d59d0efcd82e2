"""Says in plain words what a fit did, and shows it."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from .concepts.lists import spellings
from .fitting import Fit, Outcome
from .gated.bank import Applied, Bank
from .gated.eraser import Eraser
from .hosts.protocol import Host
from .progress import Meter, Progress
from .sampling import Sampler

_BARELY_OPEN = 0.01
_PREVIEWED_CONCEPTS = 4
_PREVIEW_STEPS = 20


def write_report(fit: Fit) -> str:
    count = len(fit.outcomes)
    listed, fitted = "; ".join(map(str, fit.outcomes)), fit.fresh
    rows = sum(outcome.eraser.provenance.rows for outcome in fitted)
    seconds = sum(outcome.seconds or 0 for outcome in fitted)
    return "\n\n".join(
        [
            f"{count} concept{'s' * (count != 1)} ({fit.recipe.kind}): {listed}",
            *map(_paragraph, fit.outcomes.values()),
            *fit.warnings,
            f"{len(fitted)} fitted and {count - len(fitted)} reused, by gloce: {rows:,} denoiser "
            f"rows in {seconds:.0f} s.",
            "Unchecked: no picture was judged. Sample with and without the eraser to see what it "
            "does.",
        ]
    )


def cautions(erasers: Sequence[Eraser], checkpoint: str) -> list[str]:
    """What to tell someone who applies these erasers to this checkpoint."""

    def listed(chosen: Sequence[Eraser]) -> str:
        more = f" and {len(chosen) - 3:,} more" if len(chosen) > 3 else ""
        return "; ".join(eraser.concept.name for eraser in chosen[:3]) + more

    notices = []
    if foreign := [e for e in erasers if e.provenance.checkpoint != checkpoint]:
        notices.append(
            f"Fitted on another checkpoint, and unchecked on this one: {listed(foreign)}. Check "
            "with Gate Heatmap on a prompt that names it, or refit with Fit Concept Eraser."
        )
    if shut := [eraser for eraser in erasers if _barely_opens(eraser)]:
        notices.append(
            f"Unlikely to erase, since the gates barely opened when fitted: {listed(shut)}. "
            "Check the spelling, or refit with another pool or a lower tau1."
        )
    return notices


def before_and_after(host: Host, fit: Fit, progress: Progress) -> list[Tensor]:
    """For the first newly fitted concepts, two latents each: without the erasers, and with."""
    recipe = fit.recipe
    fresh = [outcome.eraser for outcome in fit.fresh[:_PREVIEWED_CONCEPTS]]
    if not fresh or not recipe.preset.shows_pictures:
        return []
    meter = Meter(progress)
    sigmas = host.sigmas(min(recipe.preset.steps, _PREVIEW_STEPS))
    unseen_seed = recipe.seed + 1
    sampler = Sampler(host, recipe.size, sigmas, recipe.cfg, unseen_seed, meter.advance)
    meter.total = sampler.rows(2 * len(fresh))
    names = [host.quote(spellings(eraser.concept.name)[0]) for eraser in fresh]
    prompts = [recipe.templates[0].replace("{}", name) for name in names]
    bank = Bank(map(Applied, fit.erasers))
    return list(torch.stack([sampler.sample(prompts), sampler.sample(prompts, bank)], dim=1))


def _paragraph(outcome: Outcome) -> str:
    made = outcome.eraser.provenance
    action = "reused" if outcome.seconds is None else "saved as"
    lines = [
        f"{outcome.eraser.concept.name}: {action} {outcome.file}",
        f"Replaced with: {'; '.join(made.mappings)}",
        f"Told apart from: {'; '.join(made.anchors)}",
    ]
    if made.coverage is not None:
        lines.append(f"On a new picture of it, its gates opened on {made.coverage:.0%} of tokens.")
    if _barely_opens(outcome.eraser):
        lines.append(
            "WARNING: that is too little to expect an erasure. The model may not know this name, "
            "or draws it like the names above. Check the spelling; or, in Eraser Fit Settings, "
            "give a pool of look-alikes that the model knows, or a lower tau1."
        )
    return "\n- ".join(lines)  # A list as plain text and as Markdown, which the editor may show.


def _barely_opens(eraser: Eraser) -> bool:
    return eraser.provenance.coverage is not None and eraser.provenance.coverage < _BARELY_OPEN
