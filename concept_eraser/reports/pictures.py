"""Answers an artist who gave pictures: can the model draw these, and under which words?"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import torch
from PIL import Image, ImageDraw
from torch import Tensor

from ..edits.gated.bank import Bank, BankMember
from ..edits.gated.eraser import Eraser
from ..edits.telling import describe
from ..edits.verdict import ERASED, LEAST_LIKENESS, SPILLS, UNCHECKED, WEAK
from ..errors import EraserError
from ..files.credits import Credits
from ..files.library import Library
from ..fitting.pictures.embedded import EmbeddedHost, is_embedding
from ..fitting.pictures.result import PictureFit
from ..fitting.pools import quoted
from ..models.pictures import Codec
from ..models.protocol import Host
from ..models.sampling import Sampler
from ..progress import Progress, ProgressMeter, no_progress
from .heatmap.drawing import PAGE, TEXT, font, to_image
from .sections import BAD, DOUBTFUL, GOOD, Report, Section

_SHOWN, _STEPS = 3, 12
_CAPTION, _LEAST_SIDE = 26, 192
_ADVICE = {
    WEAK: "Try more pictures, or put the prompts that still draw it in descriptions.",
    SPILLS: "Add pictures of what must survive as keep_pictures, or its name to keep.",
}


def pictures_report(fit: PictureFit) -> Report:
    left_out = [Section(warning, tone=DOUBTFUL) for warning in fit.warnings]
    looked = f"Of {fit.given} pictures, it studied {fit.studied} and held out {fit.held_out}."
    likeness = f"Likeness to those held out: {fit.likeness:.0%}, where {LEAST_LIKENESS:.0%} counts."
    rows = fit.rows + fit.shared_rows
    cost = [f"Cost: {rows:,} denoiser rows in {fit.cost(rows, fit.seconds)}."] * bool(rows)
    details = [Section(looked, [likeness, *cost])]
    if not fit.erasers:
        return Report([_not_found(fit), *left_out], details)
    ((_, outcome),), words = fit.outcomes.items(), _words(fit.erasers[0])
    made = outcome.eraser.provenance
    how = f"It does so when a prompt has {_quoted(words)}." if words else _WORDLESS
    found = Section("This model can draw what your pictures share.", [how])
    action = "reused" if outcome.seconds is None else "saved as"
    points = [f"Verdict: {describe(made.verdict, made.figures, made.also_hit)}"]
    if made.verdict == UNCHECKED:
        points = [_UNTRIED]
    points += [_ADVICE[made.verdict]] if made.verdict in _ADVICE else []
    tone = {ERASED: GOOD, UNCHECKED: DOUBTFUL}.get(made.verdict, BAD)
    saved = Section(f"{fit.concept.name}: {action} {outcome.file}", points, tone)
    return Report([found, saved, *left_out], details)


_WORDLESS = "The search drew it with an embedding of its own, but found no word that does."
_UNTRIED = (
    "Verdict: unchecked. It was tested only with the search's own embedding, so it may miss "
    "prompts that draw it. Put any that you know, or a LoRA's trigger word, in descriptions and "
    "fit again."
)


def _not_found(fit: PictureFit) -> Section:
    points = ["Nothing was erased, and no file was saved."]
    if fit.words:
        points.append(
            f"It came nearest with {_quoted(fit.words)}. If those pictures do look like yours, "
            "erase those words by name."
        )
    points.append(
        "Words that the search does not know may still draw it. If you know a prompt that does, "
        "put it in descriptions. If a LoRA draws it, load that LoRA first."
    )
    title = "No way was found to make this model draw what your pictures share."
    return Section(title, points, DOUBTFUL)


def _words(eraser: Eraser) -> list[str]:
    return list(dict.fromkeys([*eraser.provenance.words, *eraser.provenance.leaks]))


def _quoted(words: Sequence[str]) -> str:
    *first, last = (f'"{word}"' for word in words)
    return f"{', '.join(first)} or {last}" if first else last


def word_pictures(
    host: Host, codec: Codec, fit: PictureFit, progress: Progress = no_progress
) -> list[Image.Image]:
    """For the first few words, what the model draws, beside the same with the eraser."""
    cues = list(dict.fromkeys([*fit.cues, *(w for e in fit.erasers for w in _words(e))]))
    cues = cues[: _SHOWN if fit.words else 1]
    if not cues or not fit.recipe.preset.shows_pictures:
        return []
    own, meter, recipe = (
        EmbeddedHost(host, fit.embeddings).host,
        ProgressMeter(progress),
        fit.recipe,
    )
    sampler = Sampler(
        own, recipe.size, own.sigmas(_STEPS), recipe.cfg, recipe.seed + 1, meter.advance
    )
    banks = [None, *(Bank([BankMember(eraser)]) for eraser in fit.erasers)]
    meter.total = sampler.rows(len(cues) * len(banks))
    prompts = [recipe.templates[0].replace("{}", quoted(own, cue)) for cue in cues]
    drawn = torch.stack([codec.decode(sampler.sample(prompts, bank)) for bank in banks], dim=1)
    titles = ("the search's embedding" if is_embedding(cue) else f'"{cue}"' for cue in cues)
    return [
        _captioned(pair, [title, "with the eraser"])
        for pair, title in zip(drawn, titles, strict=True)
    ]


def _captioned(pictures: Tensor, captions: Sequence[str]) -> Image.Image:
    scale = max(1, -(-_LEAST_SIDE // pictures.shape[2]))
    large = pictures.clamp(0, 1).repeat_interleave(scale, 1).repeat_interleave(scale, 2)
    count, height, width, _ = large.shape
    line = max(_CAPTION, height // 12)
    page = Image.new("RGB", (count * width, height + line), PAGE)
    for place, (picture, caption) in enumerate(zip(large, captions, strict=False)):
        ImageDraw.Draw(page).text(
            (place * width + 6, line // 5), caption[:40], TEXT, font(line // 2)
        )
        page.paste(to_image(picture), (place * width, line))
    return page


def keep_preview(library: Library, fit: PictureFit, shown: Sequence[Image.Image]) -> None:
    """Put the model's own before and after in the file. A person's face is not passed on."""
    for outcome, picture in zip(fit.outcomes.values(), shown, strict=False):
        if outcome.eraser.kind != "person":
            with suppress(EraserError):  # The fit is saved, and matters more than its picture.
                library.credit(outcome.file, Credits(preview=picture))
