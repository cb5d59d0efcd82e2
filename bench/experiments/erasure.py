"""Erases each concept of the demo model in turn through a real server, and judges the pictures."""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path
from typing import Any

from concept_eraser.demo.world import OBJECTS, STYLES

from ..harness.cases import SETTINGS, cases
from ..harness.graph import Studio, fitted_file
from ..harness.scoring import Score, average, sample_cases, score
from ..harness.server import Server

_CONCEPTS = {"style": list(STYLES), "object": list(OBJECTS)}


def row(name: str, before: Score, after: Score) -> str:
    changes = (f"{old:.0f} to {new:.0f}" for old, new in zip(before[:3], after[:3], strict=True))
    return f"| {name} | {' | '.join(changes)} | {after.unchanged:.0f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kind", choices=list(_CONCEPTS), action="append")
    parser.add_argument("--fit", choices=["settings", "published"], action="append")
    parser.add_argument("--split", choices=["report", "tuning"], default="report")
    parser.add_argument("--batch", type=int, default=4, help="pictures of each prompt")
    arguments = parser.parse_args()
    prompts = cases(arguments.split)

    with tempfile.TemporaryDirectory() as folder, Server(Path(folder)) as server:
        unedited = sample_cases(server, prompts, arguments.batch)
        for kind in arguments.kind or _CONCEPTS:
            for fit in arguments.fit or ["settings", "published"]:
                settings: dict[str, Any] = SETTINGS[kind] if fit == "settings" else {}
                print(f"\n{kind}, {fit}\n\n| Erased | Target | Beside it | Others | Unchanged |")
                print("|---|---|---|---|---|")
                before, after = [], []
                for concept in _CONCEPTS[kind]:
                    graph = Studio()
                    node = graph.fit(concept, kind, settings)
                    file = fitted_file(server.run(graph), node)
                    edited = sample_cases(server, prompts, arguments.batch, file)
                    before.append(score(concept, prompts, unedited, unedited))
                    after.append(score(concept, prompts, edited, unedited))
                    print(row(concept, before[-1], after[-1]), flush=True)
                print(row("**Average**", average(before), average(after)), flush=True)


if __name__ == "__main__":
    main()
