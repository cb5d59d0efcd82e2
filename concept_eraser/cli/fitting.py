"""`fit`, for one process or for each of those that `accelerate launch` starts.

Processes never wait for one another. Each takes every nth concept, and its files are its record.
"""

from __future__ import annotations

import os
from argparse import Namespace
from typing import Any

import torch

from ..api import Fit, fit
from ..edits.verdict import POOR as POOR_VERDICTS
from ..errors import EraserError
from ..files.header import ERASER, SIEVE
from ..files.library import Library
from ..fitting.driver import listed_concepts
from ..fitting.registry import methods
from .result import DONE, POOR, CommandResult
from .shared import listed_in, open_model, progress_bar, say, settings_of, verdict_text

_ROUND = 16
"""Concepts whose erasers are in memory at once."""
_LAUNCHERS = (
    ("RANK", "WORLD_SIZE", "LOCAL_RANK"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"),
    ("PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"),
)
"""Where accelerate's launchers give a process its place. No process group is needed, or NCCL."""


def run_fit(arguments: Namespace) -> CommandResult:
    from_file = listed_in(arguments.list, arguments.column) if arguments.list else ()
    text = "\n".join([*arguments.concepts, *map(str, from_file)])
    listed = listed_concepts(text, arguments.kind)
    settings = settings_of(arguments)
    sieve = arguments.sieve or arguments.method not in methods(ERASER)
    if sieve and arguments.method not in methods(SIEVE):
        raise EraserError(f"--method {arguments.method} gives gated erasers. Leave out --sieve.")
    Library(arguments.out).require_writable()

    number, processes, device = _place(arguments.device)
    own, records = listed[number::processes], list[dict[str, Any]]()
    pipeline = open_model(arguments, device) if own else None
    for start in range(0, len(own), _ROUND):
        with progress_bar(number) as watching:
            done = fit(
                pipeline, text, arguments.kind, sieve=sieve, method=arguments.method,
                folder=arguments.out, settings=settings, size=arguments.size,
                only=[concept.name for concept in own[start : start + _ROUND]], **watching,
            )  # fmt: skip
        for warning in done.warnings:
            say(warning)
        records += [_record(arguments, done, *pair) for pair in done.outcomes.items()]
        if len(own) > _ROUND:
            say(f"{len(records):,} of {len(own):,} concepts are done in process {number}.")

    lines = [
        f"{r['concept']}: {'reused' if r['reused'] else 'saved as'} {r['file']}\n  "
        + verdict_text(r["verdict"], r["figures"], r["also_hit"], r["tried"])
        + f" It took {r['cost']}." * bool(r["cost"])
        for r in records
    ]
    poor = any(record["verdict"] in POOR_VERDICTS for record in records)
    if poor and processes > 1:  # The launcher would stop the other processes.
        say(f"Some verdicts are poor. See: concept-eraser inspect {arguments.out}")
    data = {"process": number, "processes": processes, "concepts": records}
    return CommandResult(data, "\n".join(lines), POOR if poor and processes == 1 else DONE)


def _place(device: str) -> tuple[int, int, str]:
    """This process's number, how many there are, and its device."""
    for names in _LAUNCHERS:
        if names[1] in os.environ:
            number, count, local = (int(os.environ.get(name, 0)) for name in names)
            if count > 1 and device in ("", "cuda") and torch.cuda.is_available():
                torch.cuda.set_device(device := f"cuda:{local % torch.cuda.device_count()}")
            return number, count, device
    return 0, 1, device


def _record(arguments: Namespace, done: Fit[Any], concept: Any, outcome: Any) -> dict[str, Any]:
    made = outcome.eraser.provenance
    return {
        "concept": concept.name,
        "file": str(arguments.out / outcome.file),
        "reused": outcome.seconds is None,
        "verdict": made.verdict,
        "figures": dict(made.figures),
        "also_hit": made.also_hit,
        "tried": made.tried,
        "rows": made.rows,
        "seconds": outcome.seconds,
        "cost": "" if outcome.seconds is None else done.cost(made.rows, outcome.seconds),
    }
