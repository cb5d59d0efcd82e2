"""`check`."""

from __future__ import annotations

from argparse import Namespace

from ..api import Edit, check_erasure, load
from ..check.verdict import ERASED
from ..hosts.diffusers.backbones import backbone_of
from .result import DONE, POOR, Result
from .shared import open_model, progress_bar, say, settings_of, verdict_text


def run_check(arguments: Namespace) -> Result:
    load(*arguments.files)  # A bad file should not have to wait for the model.
    settings, pipeline = settings_of(arguments), open_model(arguments)
    edit = Edit.of(backbone_of(pipeline), arguments.files)
    for notice in edit.notices:
        say(notice)
    with progress_bar() as watching:
        checked = check_erasure(
            pipeline, edit.fitted, arguments.strength, folder=arguments.cache,
            settings=settings, size=arguments.size, **watching,
        )  # fmt: skip
    found = [(one.concept.name, one.finding.verdict, dict(one.finding.figures)) for one in checked]
    return Result(
        {"concepts": [{"concept": n, "verdict": v, "figures": f} for n, v, f in found]},
        "\n".join(f"{name}: {verdict_text(verdict, figures)}" for name, verdict, figures in found),
        DONE if all(verdict == ERASED for _, verdict, _ in found) else POOR,
    )
