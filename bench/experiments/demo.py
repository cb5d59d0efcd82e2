"""Runs the demo workflow through a real ComfyUI server, and draws what came out."""

from __future__ import annotations

import argparse
import json
import tempfile
from pathlib import Path

from PIL import Image, ImageDraw
from torch import Tensor

from concept_eraser.reports.heatmap.drawing import font, to_image

from ..harness.graph import Node, from_workflow
from ..harness.server import ROOT, Server

WORKFLOW = ROOT / "example_workflows" / "erase-and-compare-demo.json"
_ROWS = ("Ada Lune", "Bo Marsh")
_COLUMNS = {"Before": "Before", "After": "After", "Gate Heatmap": "What the eraser changed"}
_SIDE, _GAP = 240, 16
_CAPTION = "The small demo model (24 x 24 pixels, enlarged). Both artists are invented."


def run_demo(server: Server) -> tuple[str, dict[str, str], dict[str, Tensor]]:
    """The fit's report, each row's prompt, and each preview's first picture by its title."""
    workflow = json.loads(WORKFLOW.read_text("utf-8"))
    graph = from_workflow(workflow, server.request("/object_info"))
    outputs = server.run(graph)
    ids = {node.get("title", node["type"]): str(node["id"]) for node in workflow["nodes"]}
    prompts = {row: graph.nodes[ids[f"Prompt ({row})"]]["inputs"]["text"] for row in _ROWS}
    titles = [f"{column} ({row})" for row in _ROWS for column in _COLUMNS]
    pictures = {title: server.pictures(outputs, Node(ids[title]), count=1)[0] for title in titles}
    return outputs[ids["ConceptEraserFit"]]["report"][0], prompts, pictures


def poster(prompts: dict[str, str], pictures: dict[str, Tensor]) -> Image.Image:
    across, down = _SIDE + _GAP, _SIDE + 44
    page = Image.new("RGB", (_GAP + 3 * across, 76 + 2 * down), "white")
    pen = ImageDraw.Draw(page)
    for x, (column, heading) in enumerate(_COLUMNS.items()):
        pen.text((_GAP + x * across + _SIDE // 2, 12), heading, "black", font(17), "ma")
        for y, row in enumerate(_ROWS):
            picture = to_image(pictures[f"{column} ({row})"])
            enlarged = picture.resize((_SIDE, _SIDE), Image.Resampling.NEAREST)
            page.paste(enlarged, (_GAP + x * across, 72 + y * down))
    for y, row in enumerate(_ROWS):
        pen.text((_GAP, 48 + y * down), f'"{prompts[row]}"', "black", font(15))
    pen.text((_GAP, page.height - 32), _CAPTION, "dimgray", font(14))
    return page


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "out" / "demo.png")
    out = parser.parse_args().out
    print("Starting ComfyUI, fitting an eraser and sampling: about a minute on a CPU.", flush=True)
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder)) as server:
        report, prompts, pictures = run_demo(server)
    out.parent.mkdir(parents=True, exist_ok=True)
    poster(prompts, pictures).save(out)
    print(f"\n{report}\n\nWrote {out}")


if __name__ == "__main__":
    main()
