"""Erases a real name as an artist would: in a ComfyUI server, with no Settings node."""

from __future__ import annotations

import argparse
import random
import tempfile
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor

from concept_eraser.models.families import PIXELS_PER_LATENT

from ..harness.graph import Studio, fitted_file
from ..harness.server import Server
from ..models.english import node
from ..models.english.judge import recognise
from ..models.english.rates import STEPS
from ..models.english.world import STYLES
from .language.corpus import names

_ON_THE_SHEET = 10


def draw(server: Server, prompt: str, seed: int, file: str) -> Tensor:
    """[2, 3, 24, 24]: unedited, and erased."""
    graph = Studio(node.LOADER)
    models, text = (graph.model, graph.apply(file)), graph.text(prompt)
    shown = [graph.draw(model, text, seed=seed, steps=STEPS) for model in models]
    outputs = server.run(graph)
    pictures = torch.cat([server.pictures(outputs, each) for each in shown])
    return pictures[:, ::PIXELS_PER_LATENT, ::PIXELS_PER_LATENT].movedim(3, 1)


def main() -> None:
    options = _parser().parse_args()
    name, lines = options.name, options.prompts.read_text("utf-8").splitlines()
    lines = random.Random(1).sample(lines, len(lines))
    groups = {
        "Name it": [line for line in lines if names(line, name)],
        "Do not": [line for line in lines if not names(line, STYLES[name].surname)],
    }
    with tempfile.TemporaryDirectory() as folder:
        server, graph, sheet = Server(Path(folder)), Studio(node.LOADER), []
        node.install(server.base)
        with server:
            fit = graph.fit(name, method="auto")
            outputs = server.run(graph)
            print(outputs[fit.id]["report"][0], flush=True)
            print("\n| Real prompts | Pictures | Drawn unedited | Drawn erased | Identical |")
            print("|---" * 5 + "|")
            for group, prompts in groups.items():
                numbered = enumerate(prompts[: options.pictures])
                pairs = [draw(server, text, n, fitted_file(outputs, fit)) for n, text in numbered]
                both = torch.stack(pairs, dim=1)
                drawn = [sum(name in seen for seen in recognise(each)) for each in both]
                same = sum(torch.equal(*pair) for pair in pairs)
                print(f"| {group} | {len(pairs)} | {drawn[0]} | {drawn[1]} | {same} |", flush=True)
                sheet += [torch.cat([*each[:_ON_THE_SHEET]], dim=2) for each in both]
    if options.sheet:
        pixels = (torch.cat(sheet, dim=1) * 255).byte().movedim(0, 2)
        larger = pixels.repeat_interleave(4, 0).repeat_interleave(4, 1)
        Image.fromarray(larger.numpy()).save(options.sheet)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python run.py bench english", description=__doc__)
    add = parser.add_argument
    add("--prompts", type=Path, required=True, help="real prompts, one a line")
    add("--name", choices=list(STYLES), default="Alphonse Mucha")
    add("--pictures", type=int, default=60, help="of prompts that name it, and of others")
    add("--sheet", type=Path, help="where to save some pictures, unedited and erased")
    return parser


if __name__ == "__main__":
    main()
