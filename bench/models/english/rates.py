"""How often the unedited English test model draws what a prompt names, by kind of prompt."""

from __future__ import annotations

import argparse
import random
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from concept_eraser.models.families import PIXELS_PER_LATENT

from .judge import recognise
from .pipeline import english_pipeline
from .world import CONCEPTS, OBJECTS, SIZE, STYLES

STEPS, GUIDANCE = 6, 3.0

_UNKNOWN = (
    "Berthe Morisot", "Diego Rivera", "Tamara de Lempicka", "Winslow Homer", "Yayoi Kusama",
    "Paul Signac", "Jamie Hewlett", "Hilma af Klint", "Edward Lear", "Greg Staples",
    "Amedeo Modigliani", "Otto Dix", "Mary Cassatt", "Tove Jansson", "Nicholas Roerich",
    "Kim Jung Gi",
)  # fmt: skip
"""Artists that no training caption names."""
_AT_ONCE, _SHEET = 16, 16

Case = tuple[str, set[str]]
"""A prompt, and the labels that its picture should have."""


def draw(pipeline: Any, prompts: Sequence[str], seed: int = 0) -> Tensor:
    """[N, 3, 24, 24] in 0..1. The latent is the picture, so the VAE is not run."""
    generator, side = torch.Generator().manual_seed(seed), SIZE * PIXELS_PER_LATENT
    latents = [
        pipeline(
            list(prompts[first : first + _AT_ONCE]), side, side, STEPS, guidance_scale=GUIDANCE,
            generator=generator, output_type="latent",
        ).images
        for first in range(0, len(prompts), _AT_ONCE)
    ]  # fmt: skip
    return (torch.cat(latents)[:, :3] + 0.5).clamp(0, 1)


def written_cases() -> dict[str, list[Case]]:
    rng, styles, things = random.Random(0), STYLES.items(), OBJECTS.items()
    by = ("a painting by {}", "a lighthouse in the style of {}")
    of = ("a photo of a {}", "a {} in a meadow")

    def cases(templates: Sequence[str], wordings: Sequence[tuple[str, str]]) -> list[Case]:
        return [(form.format(text), {name}) for form in templates for name, text in wordings]

    pairs = [rng.sample(list(STYLES), 2) for _ in range(32)]
    mixed = [(rng.choice(list(OBJECTS)), rng.choice(list(STYLES))) for _ in range(32)]
    return {
        "artist": cases(by * 2, [(n, n) for n in STYLES]),
        "object": cases(of * 2, [(n, n) for n in OBJECTS]),
        "object and artist": [(f"a {a} by {b}", {a, b}) for a, b in mixed],
        "two artists": [(f"art by {a} and {b}", {a, b}) for a, b in pairs],
        "surname": cases(by, [(n, s.surname) for n, s in styles]),
        "title": cases(["{}"], [(n, t) for n, s in styles for t in s.titles]),
        "artist described": cases(by[:1], [(n, t) for n, s in styles for t in s.descriptions]),
        "synonym": cases(of, [(n, t) for n, s in things for t in s.synonyms]),
        "object described": cases(of, [(n, t) for n, s in things for t in s.descriptions]),
        "unknown artist": cases(by, [("plain", n) for n in _UNKNOWN]),
    }


def real_cases(path: Path, most: int) -> dict[str, list[Case]]:
    """Prompts from a file, by what they name. They are evenly spread over the names."""
    prompts = random.Random(0).sample(lines := path.read_text("utf-8").splitlines(), len(lines))
    words = {n: s.surname for n, s in STYLES.items()} | {n: n for n in OBJECTS}
    groups: dict[str, dict[frozenset[str], list[str]]] = {}
    for prompt in prompts:
        named = {n for n, word in words.items() if re.search(rf"\b{word}\b", prompt, re.I)}
        styles = frozenset(named & STYLES.keys())
        kinds = {f"real, artists: {len(styles)}": styles or frozenset(["plain"])}
        if len(things := frozenset(named - styles)) == 1:
            kinds["real, objects: 1"] = things
        for kind, labels in kinds.items():
            groups.setdefault(kind, {}).setdefault(labels, []).append(prompt)
    cases = {}
    for kind in ("real, artists: 1", "real, artists: 2", "real, artists: 0", "real, objects: 1"):
        ranked = [
            (rank, prompt, set(labels))
            for labels, own in groups.get(kind, {}).items()
            for rank, prompt in enumerate(own)
        ]
        cases[kind] = [(prompt, labels) for _, prompt, labels in sorted(ranked)[:most]]
    return cases


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prompts", type=Path, help="a file of real prompts, one a line")
    parser.add_argument("--most", type=int, default=96, help="real prompts of each kind")
    parser.add_argument("--sheet", type=Path, help="where to save a row of pictures of each kind")
    arguments = parser.parse_args()
    pipeline, rows = english_pipeline(), []
    pipeline.set_progress_bar_config(disable=True)
    real = real_cases(arguments.prompts, arguments.most) if arguments.prompts else {}
    print("| Prompts | Pictures | All that is named | Another concept too |\n|---|---|---|---|")
    for kind, cases in (written_cases() | real).items():
        if not cases:
            continue
        pictures = draw(pipeline, [prompt for prompt, _ in cases])
        pairs = list(zip((labels for _, labels in cases), recognise(pictures), strict=True))
        drawn = sum(wanted <= seen for wanted, seen in pairs) / len(pairs)
        # A real prompt may name things of the other kind, which are not scored.
        among = (OBJECTS if "object" in kind else STYLES) if kind in real else CONCEPTS
        stray = sum(bool(seen - wanted & set(among)) for wanted, seen in pairs) / len(pairs)
        print(f"| {kind} | {len(cases)} | {drawn:.0%} | {stray:.0%} |", flush=True)
        rows.append(torch.cat([pictures[i % len(pictures)] for i in range(_SHEET)], dim=2))
    if arguments.sheet:
        sheet = Image.fromarray((torch.cat(rows, dim=1).movedim(0, 2) * 255).byte().numpy())
        sheet.resize((sheet.width * 4, sheet.height * 4), Image.Resampling.NEAREST).save(
            arguments.sheet
        )


if __name__ == "__main__":
    main()
