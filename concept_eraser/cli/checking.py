"""`check`."""

from __future__ import annotations

from argparse import Namespace

from ..api import Edit, check_erasure, load
from ..edits.verdict import ERASED
from ..hosts.diffusers.backbones import backbone_of
from .result import DONE, POOR, CommandResult
from .shared import open_model, progress_bar, say, settings_of, verdict_text


def run_check(arguments: Namespace) -> CommandResult:
    load(*arguments.files)  # A bad file should not have to wait for the model.
    settings, pipeline = settings_of(arguments), open_model(arguments)
    for notice in Edit.of(backbone_of(pipeline), arguments.files, folder=arguments.cache).notices:
        say(notice)
    with progress_bar() as watching:
        checked = check_erasure(
            pipeline, arguments.files, arguments.strength, folder=arguments.cache,
            settings=settings, size=arguments.size, judge=arguments.judge, **watching,
        )  # fmt: skip
    found = [(one.concept.name, one.finding) for one in checked]
    records = [
        {"concept": n, "verdict": f.verdict, "figures": dict(f.figures), "also_hit": f.also_hit}
        for n, f in found
    ]
    return CommandResult(
        {"concepts": records},
        "\n".join(f"{n}: {verdict_text(f.verdict, f.figures, f.also_hit)}" for n, f in found),
        DONE if all(finding.verdict == ERASED for _, finding in found) else POOR,
    )
