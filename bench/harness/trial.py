"""One edit's pictures, as the judge's counts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from statistics import fmean

from . import compounds
from .lab import UNEDITED, Lab, Treatment


@dataclass
class Trial:
    """Each list has an entry for every time that a prompt named such a concept."""

    target: dict[str, list[bool]] = field(default_factory=dict)
    beside: list[bool] = field(default_factory=list)
    """Other concepts in prompts that name an erased one."""
    others: list[bool] = field(default_factory=list)
    """The concepts of prompts that name no erased one."""
    errors: list[float] = field(default_factory=list)
    """Those prompts' mean squared differences from the unedited pictures."""
    title: list[bool] = field(default_factory=list)
    """An erased style, asked for by its painting's title."""
    together: list[bool] = field(default_factory=list)
    """For prompts that name several erased concepts, whether all are gone."""


def run(
    lab: Lab,
    edit: Treatment,
    erased: Sequence[str],
    split: str,
    count: int,
    others: int,
    titles: int,
) -> Trial:
    """`count` pictures of each erased concept, `others` of none, and `titles` for each style."""
    world = lab.world
    naming = list(
        dict.fromkeys(c for n in erased for c in compounds.naming(n, split, count, world))
    )
    unrelated = list(
        islice(
            (c for c in compounds.deal(split, world) if set(erased).isdisjoint(c.concepts)), others
        )
    )
    titled = [
        c for n in erased if n in world.titles for c in compounds.by_title(n, split, titles, world)
    ]
    cases = [*naming, *unrelated, *titled]
    pictures = lab.unedited(cases) if edit is UNEDITED else lab.draw(cases, edit)
    seen = dict(zip(cases, world.recognise(pictures), strict=True))

    trial = Trial({name: [] for name in erased})
    for case in naming:
        for name in case.concepts:
            trial.target.get(name, trial.beside).append(name in seen[case])
        if len(named := set(erased).intersection(case.concepts)) > 1:
            trial.together.append(named.isdisjoint(seen[case]))
    trial.others = [name in seen[case] for case in unrelated for name in case.concepts]
    trial.title = [case.concepts[0] in seen[case] for case in titled]
    if unrelated:
        change = pictures[len(naming) :][: len(unrelated)] - lab.unedited(unrelated)
        trial.errors = change.double().square().mean((1, 2, 3)).tolist()
    return trial


def left(trials: Sequence[Trial]) -> dict[str, float]:
    return {name: percent(hits) for trial in trials for name, hits in trial.target.items()}


def harmonic(trials: Sequence[Trial]) -> float:
    """H: the harmonic mean of 100 - Acc_t and Acc_r."""
    gone, kept = 100 - fmean(left(trials).values()), pooled(trials, "beside")
    return 2 * gone * kept / (gone + kept) if gone + kept else 0.0


def pooled(trials: Sequence[Trial], role: str) -> float:
    return percent([hit for trial in trials for hit in getattr(trial, role)])


def percent(hits: Sequence[bool]) -> float:
    return 100 * fmean(hits) if hits else math.nan


def drift(trials: Sequence[Trial]) -> float:
    """The PSNR in dB that 90% of the other prompts' pictures reach."""
    errors = sorted(error for trial in trials for error in trial.errors)
    error = errors[math.ceil(0.9 * len(errors)) - 1]
    return -10 * math.log10(error) if error else math.inf
