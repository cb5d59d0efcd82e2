"""`fit --from-pictures`."""

from __future__ import annotations

import io
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from ..api import codec_of, host_of, latent_size
from ..edits.verdict import ERASED, UNKNOWN
from ..errors import EraserError
from ..files import atomic
from ..files.library import Library
from ..files.names import numbered, slug
from ..files.pictures import read_kept, read_pictures
from ..fitting.pictures.fitter import fit_pictures, label_of
from ..fitting.registry import DEFAULT_METHOD
from ..hosts.common.image_models import load_image_model
from ..reports.pictures import keep_preview, pictures_report, word_pictures
from .result import DONE, POOR, CommandResult
from .shared import open_model, progress_bar, say, settings_of, with_flags


def fit_from_folder(arguments: Namespace) -> CommandResult:
    if len(arguments.concepts) != 1 or arguments.list:
        raise EraserError('--from-pictures takes one name, as a label: fit MODEL "my style" ...')
    if arguments.sieve or arguments.method != DEFAULT_METHOD:
        raise EraserError("--from-pictures makes a default eraser. Leave out --sieve and --method.")
    label, settings = label_of(arguments.concepts[0]).name, settings_of(arguments)
    own, keep = read_pictures(arguments.from_pictures), read_kept(arguments.keep_pictures)
    (library := Library(arguments.out)).require_writable()
    say(
        "\n".join(
            [
                f"{label} ({arguments.kind}), from {len(own.images)} pictures",
                *own.notes,
                *keep.notes,
            ]
        )
    )
    size, pipeline = latent_size(arguments.size), open_model(arguments)
    host, codec, judge = host_of(pipeline), codec_of(pipeline), load_image_model(arguments.judge)
    with progress_bar() as watching:
        fit = fit_pictures(
            host, codec, library, own, label, arguments.kind, settings, size, keep=keep,
            image_model=judge, **watching,
        )  # fmt: skip
        shown = word_pictures(host, codec, fit, watching["progress"])
    if arguments.keep_preview:
        keep_preview(library, fit, shown)
    sheet, outcome = _saved(shown, arguments.out, label), fit.outcomes.get(fit.concept)
    made = outcome and outcome.eraser.provenance
    record = {
        "concept": label,
        "file": outcome and str(arguments.out / outcome.file),
        "reused": bool(outcome) and not fit.fresh,
        "verdict": made.verdict if made else UNKNOWN,
        "figures": dict(made.figures) if made else {},
        "words": fit.words,
        "likeness": fit.likeness,
        "sheet": sheet and str(sheet),
        "warnings": fit.warnings,
        "rows": fit.rows,
        "seconds": fit.seconds,
    }
    text = with_flags(str(pictures_report(fit))) + f"\n\nWhat it drew is in {sheet}" * bool(sheet)
    return CommandResult(
        {"concepts": [record]}, text, DONE if record["verdict"] == ERASED else POOR
    )


def _saved(shown: Sequence[Image.Image], folder: Path, label: str) -> Path | None:
    if not shown:
        return None
    sheet = Image.new("RGB", (shown[0].width, shown[0].height * len(shown)))
    for row, picture in enumerate(shown):
        sheet.paste(picture, (0, row * picture.height))
    sheet.save(data := io.BytesIO(), "PNG")
    return atomic.create(folder, numbered(f"{slug(label)}-words", ".png"), data.getvalue())
