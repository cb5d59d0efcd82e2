"""How often the demo model signs a picture unasked, before and after each way of stopping it."""

from __future__ import annotations

import argparse
from dataclasses import replace
from itertools import islice

import torch

from concept_eraser.demo import judge
from concept_eraser.hosts.comfyui.boot import boot

from ..harness.server import comfyui_path

boot(comfyui_path(), "--use-pytorch-cross-attention")

from concept_eraser.edits.gated.bank import Bank, BankMember

from ..harness import compounds, methods
from ..harness.edits import merge_sieves
from ..harness.lab import CFG, UNEDITED, Lab, Treatment
from ..harness.trial import percent

NAME = "signature"


def row(lab: Lab, label: str, edit: Treatment, count: int) -> str:
    cases, cells = list(islice(compounds.deal("report"), count)), []
    asking = [
        case._replace(prompt=f"{case.prompt}, with a signature") for case in cases[: count // 4]
    ]
    for prompts, cfg in (cases, CFG), (cases, 1.0), (asking, CFG):
        seen = judge.recognise(lab.draw(prompts, edit, cfg))
        cells.append(percent([NAME in labels for labels in seen]))
        if prompts is cases:
            pairs = zip(cases, seen, strict=True)
            cells.append(
                percent([name in labels for case, labels in pairs for name in case.concepts])
            )
    return f"| {label} | {' | '.join(f'{cell:.1f}' for cell in cells)} | {edit.rows:,} |"


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pictures", type=int, default=200, help="at each CFG, at least 4")
    if (count := parser.parse_args().pictures) < 4:
        parser.error("--pictures must be at least 4")
    lab = Lab()
    (eraser,) = methods.fit(lab, [NAME], "object", "auto").erasers
    (sieve,) = methods.fit_sieve(lab, [NAME], "object", "auto").erasers
    edits = {
        "unedited": UNEDITED,
        "negative prompt": replace(UNEDITED, negative=NAME),
        "gated `auto`": Treatment(hook=Bank([BankMember(eraser)]), rows=eraser.provenance.rows),
        "sieve `auto`": Treatment(
            model=merge_sieves(lab.model, [sieve]), rows=sieve.provenance.rows
        ),
    }
    print("| Method | Signed, CFG 3 | Rest | Signed, CFG 1 | Rest | Signed when asked | Rows |")
    print("|---" * 7 + "|")
    for label, edit in edits.items():
        print(row(lab, label, edit, count), flush=True)
    for label, made in ("gated", eraser.provenance), ("sieve", sieve.provenance):
        print(f"{label}: {made.verdict}; {'; '.join(made.tried)}; {dict(made.figures)}")


if __name__ == "__main__":
    main()
