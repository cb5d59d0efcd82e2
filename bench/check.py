"""Compares the check's verdicts with the judge's, over good, weak and broken erasers."""

from __future__ import annotations

import argparse
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import torch

from concept_eraser.hosts.comfyui.boot import boot

from .server import comfyui_path

boot(comfyui_path(), "--use-pytorch-cross-attention")

from concept_eraser.check.checker import Subject  # noqa: E402
from concept_eraser.check.verdict import ERASED, UNKNOWN  # noqa: E402
from concept_eraser.checking import check_model  # noqa: E402
from concept_eraser.concepts.settings import Settings  # noqa: E402
from concept_eraser.files.library import Library  # noqa: E402
from concept_eraser.gated.bank import Applied, Bank  # noqa: E402
from concept_eraser.gated.eraser import Eraser  # noqa: E402

from . import trial  # noqa: E402
from .deck import KINDS  # noqa: E402
from .lab import UNEDITED, Edit, Lab  # noqa: E402
from .methods import POOL, fit  # noqa: E402

_MADE_UP = {
    "style": ["Orsolya Pemble", "Tiberon Wexcombe", "Kesh Anolin", "Bruna Fellwick"],
    "object": ["dorrelet", "plinth of zax", "quomber", "yeffle"],
}
"""None has a trained token. With one it is no stranger: "Oudry" draws Gus Ondry's style."""
_FAILED, _PASSED = 25, 15
"""Percent of the target left."""
_RUINED = 0.5
"""The share of the rest of the prompt, against unedited, below which pictures count as ruined."""
_INTACT = 0.9


class Row(NamedTuple):
    verdict: str
    left: float
    rest: float


def variants(eraser: Eraser, number: int) -> Iterator[tuple[str, Applied]]:
    """The good eraser, two near the edge of working, and one of three broken ones."""
    yield "as fitted", Applied(eraser)
    for strength in (0.5, 0.6, 0.7, 0.8)[number % 2 :: 2]:
        yield f"strength {strength}", Applied(eraser, strength)
    if number % 3 == 0:
        yield "strength 8", Applied(eraser, 8.0)
        return
    generator, layers = torch.Generator().manual_seed(number), {}
    for name, edit in eraser.layers.items():
        shuffled = torch.randperm(len(edit.bias), generator=generator)
        noise = torch.randn(len(edit.bias), generator=generator)
        scrambled = edit._replace(up=edit.up[:, shuffled], bias=edit.bias[shuffled])
        flooded = edit._replace(threshold=edit.threshold - 1e3, bias=edit.bias + noise)
        layers[name] = scrambled if number % 3 == 1 else flooded
    yield "scrambled" if number % 3 == 1 else "flooded", Applied(replace(eraser, layers=layers))


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=["report", "tuning"], default="report")
    parser.add_argument("--pictures", type=int, default=40, help="for the judge, of each eraser")
    parser.add_argument("--concept", choices=list(KINDS), action="append")
    arguments = parser.parse_args()
    lab, rows, split, count = Lab(), list[Row](), arguments.split, arguments.pictures
    settings = Settings(pool=POOL, fit_seed=int(split == "report"))

    print("| Concept | Eraser | Judge: left | Judge: rest | Verdict | Check: left | Check: rest |")
    print("|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for number, name in enumerate(arguments.concept or KINDS):
            (eraser,) = fit(lab, [name], KINDS[name], "paired").erasers
            unedited = trial.percent(trial.run(lab, UNEDITED, [name], split, count, 0, 0).beside)
            for label, applied in variants(eraser, number):
                bank = Bank([applied])
                judged = trial.run(lab, Edit(hook=bank), [name], split, count, 0, 0)
                (checked,) = check_model(
                    lab.host, Subject(bank), Library(Path(folder)), settings=settings
                )
                left, rest = trial.left([judged])[name], trial.percent(judged.beside) / unedited
                rows.append(Row(checked.finding.verdict, left, rest))
                figures = (f"{checked.finding.figures.get(n, 0):.0%}" for n in ("left", "rest"))
                cells = [name, label, f"{left:.0f}%", f"{rest:.0%}", rows[-1].verdict, *figures]
                print(f"| {' | '.join(cells)} |", flush=True)

    failed = [row for row in rows if row.left > _FAILED or row.rest < _RUINED]
    passed = [row for row in rows if row.left <= _PASSED and row.rest >= _INTACT]
    for label, group in [("failed", failed), ("passed", passed)]:
        erased = sum(row.verdict == ERASED for row in group)
        print(
            f"The judge {label} {len(group)} of {len(rows)}, and the check called {erased} erased."
        )
    verdicts = [
        eraser.provenance.verdict
        for kind, names in _MADE_UP.items()
        for eraser in fit(lab, names, kind, "auto").erasers
    ]
    print(f"Made-up names called unknown: {verdicts.count(UNKNOWN)} of {len(verdicts)}.")


if __name__ == "__main__":
    main()
