"""What house rules of 1,000 concepts, and a library of 10,000 files, add to a job's time."""

from __future__ import annotations

import argparse
import json
import statistics
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from itertools import count
from pathlib import Path

import torch

from ..harness.labs import LABS  # isort: skip

from concept_eraser.concepts.lists import Concept
from concept_eraser.concepts.naming import naming_of
from concept_eraser.concepts.presets import shipped_pool
from concept_eraser.edits.gated.eraser import Eraser
from concept_eraser.files.format import encode
from concept_eraser.files.library import Library
from concept_eraser.fitting.driver import fit_erasers

from ..harness.graph import Studio
from ..harness.lab import SIZE
from ..harness.server import Server

_JOBS = count()
_BLOCK = 4


def renamed(eraser: Eraser, name: str) -> Eraser:
    gate, concept = eraser.text_gate, Concept((name,))
    own = gate._replace(name=gate.name._replace(naming=naming_of(concept, "style")))
    return replace(eraser, concept=concept, text_gate=own)


def seconds(server: Server, applied: str = "") -> float:
    """From sending a graph with a new prompt until the server has finished it."""
    graph, number = Studio(), next(_JOBS)
    model = graph.apply(applied) if applied else graph.model
    graph.draw(model, f"a box and a ring, number {number}", seed=number, steps=20)
    started = time.time()
    server.wait(job := server.submit(graph))
    messages = server.request(f"/history/{job}")[job]["status"]["messages"]
    return float(messages[-1][1]["timestamp"] / 1000 - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--concepts", type=int, default=1_000)
    parser.add_argument("--files", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=6)
    options, times = parser.parse_args(), defaultdict[str, list[float]](list)
    with tempfile.TemporaryDirectory() as scratch:
        with torch.no_grad():
            library = Library(Path(scratch, "fit"))
            (one,) = fit_erasers(
                LABS["demo"]().host, library, "Ada Lune", "style", size=SIZE
            ).erasers
        words = [concept.name.split() for concept in shipped_pool("people")]
        names = (f"{first[0]} {last[-1]}" for first in words[::20] for last in words)
        listed = [
            renamed(one, name) for name, _ in zip(names, range(options.concepts), strict=False)
        ]
        (many := Path(scratch, "many")).mkdir()
        data = encode([one])
        for number in range(options.files):
            (many / f"{number}.safetensors").write_bytes(data)

        with Server(Path(scratch, "server")) as server:
            (server.erasers / "list.safetensors").write_bytes(encode(listed))
            (server.erasers / "one.safetensors").write_bytes(encode([one]))
            rules, waiting = server.erasers / "rules.json", Path(scratch, "rules.json")
            waiting.write_text(json.dumps({"erasers": ["list.safetensors"], "log": "hits.jsonl"}))

            def block(label: str, applied: str = "") -> None:
                """The first job after a change reads what changed, and is not counted."""
                times[label] += [seconds(server, applied) for _ in range(1 + _BLOCK)][1:]

            for _ in range(options.rounds):
                block("No rules")
                waiting.rename(rules)
                block(f"Rules with {options.concepts:,} concepts")
                rules.rename(waiting)
                block("One eraser", "one.safetensors")
                many.rename(server.erasers / "many")
                time.sleep(2.5)  # A listing is trusted only once its folders are that old.
                block(f"One eraser, among {options.files:,} files", "one.safetensors")
                (server.erasers / "many").rename(many)
            assert not (server.erasers / "hits.jsonl").read_text(), "A prompt was a hit."
    print("| Job | Median (s) | Quickest (s) |\n|---|---|---|")
    for label, own in times.items():
        print(f"| {label} | {statistics.median(own):.3f} | {min(own):.3f} |")


if __name__ == "__main__":
    main()
