"""`explain`."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import asdict

from ..api import explain, load, scan
from ..concepts.prompt_files import read_prompts
from ..fitting.explaining.explainer import require_readable
from ..reports.explanation import write_explanations, write_scan
from .result import DONE, POOR, CommandResult
from .shared import open_model, progress_bar


def run_explain(arguments: Namespace) -> CommandResult:
    load(*arguments.files)  # A bad file should not have to wait for the model.
    prompts = list(arguments.prompt)
    for path in arguments.prompts:
        prompts += [case.prompt for case in read_prompts(path, arguments.column)[0] if case.prompt]
    require_readable(prompts)
    given = open_model(arguments), arguments.files
    with progress_bar() as watching:
        options = {"size": arguments.size, "progress": watching["progress"]}
        if prompts:
            explained = explain(*given, prompts, **options)
            data = {"prompts": list(map(asdict, explained))}
            return CommandResult(data, write_explanations(explained))
        scanned = scan(*given, folder=arguments.cache, **options)
    code = POOR if any(one.as_claimed is False for one in scanned) else DONE
    data = {"prompts": [], "concepts": list(map(asdict, scanned))}
    return CommandResult(data, write_scan(scanned), code)
