"""One picture of a sieve's trade-off: strength by columns, with the concept and without."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor

from ..concepts.lists import spellings
from ..concepts.presets import PRESETS
from ..edits.sieve.deltas import deltas_of
from ..edits.sieve.sieve import Sieve
from ..errors import EraserError
from ..models.sampling import Sampler
from .heatmap.drawing import PAGE, TEXT, font, to_image

MAX_CELLS = 48
_CELL, _GAP, _MARGIN, _LINE, _LABELS = 256, 4, 16, 24, 110


def parse_numbers(text: str, name: str, most: float) -> list[float]:
    """Between semicolons, a comma is a decimal mark."""
    if ";" in text and "." not in text:
        text = re.sub(r"(?<=\d),(?=\d)", ".", text)
    elif (
        "." not in text
        and re.search(r"\d,\d", text)
        and re.search(r"\d,?\s+\d|^\s*0,\d+\s*$", text)
    ):
        raise EraserError(
            f"{name} is '{text[:80]}', and it is not clear which commas are decimal marks. Write "
            "0.5, 1 or 0,5; 1."
        )
    try:
        numbers = [float(word.rstrip("%")) for word in re.split(r"[\s,;]+", text) if word]
    except ValueError:
        numbers = []
    if not numbers or not all(0 <= number <= most for number in numbers):
        raise EraserError(
            f"{name} is '{text[:80]}'. Give numbers from 0 to {most:g} with commas between them, "
            "and a point for decimals."
        )
    return list(dict.fromkeys(numbers))


def default_prompts(sieve: Sieve, quote: Callable[[str], str]) -> tuple[str, str]:
    """One with the concept, and one with its nearest look-alike."""
    preset = PRESETS.get(sieve.kind, PRESETS["object"])
    names = sieve.concept.name, (*sieve.provenance.anchors, preset.surrogate)[0]
    named, other = (preset.template.replace("{}", quote(spellings(name)[0])) for name in names)
    return named, other


def draw_grid(
    sampler: Sampler,
    sieves: Sequence[Sieve],
    prompts: Sequence[str],
    strengths: Sequence[float],
    columns: Sequence[float],
    decode: Callable[[Tensor], Tensor],
) -> Tensor:
    """[height, width, 3]. Every cell has the same noise. `decode` gives [N, H, W, 3] in 0..1."""
    if any(s.kind in PRESETS and not PRESETS[s.kind].shows_pictures for s in sieves):
        raise EraserError(
            "A grid would draw the explicit content at its low strengths, so there is none for "
            "this sieve. Use Check Eraser on the merged model instead."
        )
    if (cells := len(strengths) * len(columns)) > MAX_CELLS:
        raise EraserError(f"That grid has {cells} cells. Give at most {MAX_CELLS}.")
    host, noise, drawn = sampler.host, sampler.noise([0] * len(prompts)), {}
    for cell in cells_of(strengths, columns):
        edited = host.with_deltas(deltas_of(sieves, host.weights(), *cell))
        drawn[cell] = replace(sampler, host=edited).denoise(prompts, noise)
    pictures = {cell: list(map(_thumbnail, decode(latents))) for cell, latents in drawn.items()}
    return _page(pictures, prompts, strengths, columns)


def cells_of(strengths: Sequence[float], columns: Sequence[float]) -> list[tuple[float, float]]:
    """Those that differ: at strength 0, columns do nothing."""
    return list(dict.fromkeys(_cell(s, c) for c in columns for s in strengths))


def _cell(strength: float, columns: float) -> tuple[float, float]:
    return strength, columns if strength else 0.0


def _thumbnail(picture: Tensor) -> Image.Image:
    image = to_image(picture.float().cpu().clamp(0, 1))
    image.thumbnail((_CELL, _CELL))
    return image


def _page(
    pictures: dict[tuple[float, float], list[Image.Image]],
    prompts: Sequence[str],
    strengths: Sequence[float],
    columns: Sequence[float],
) -> Tensor:
    across, down = (max(side, _LABELS) + _GAP for side in next(iter(pictures.values()))[0].size)
    panel = max(across * len(strengths), 3 * _LABELS) + _MARGIN
    left, top = _MARGIN + _LABELS, _MARGIN + 2 * _LINE
    page = Image.new(
        "RGB", (left + panel * len(prompts), top + down * len(columns) + _MARGIN), PAGE
    )
    pen, face = ImageDraw.Draw(page), font(14)
    for row, share in enumerate(columns):
        label = f"columns {share:g}%" if share else "fitted columns"
        pen.text((_MARGIN, top + down * row + (down - _LINE) // 2), label, TEXT, face)
    for index, prompt in enumerate(prompts):
        title = " ".join(prompt.split())[:200]
        while pen.textlength(title, face) > panel - _MARGIN:
            title = title[:-4] + "..."
        pen.text((left + panel * index, _MARGIN), title, TEXT, face)
        for place, strength in enumerate(strengths):
            x = left + panel * index + across * place
            pen.text((x, _MARGIN + _LINE), f"strength {strength:g}", TEXT, face)
            for row, share in enumerate(columns):
                page.paste(pictures[_cell(strength, share)][index], (x, top + down * row))
    return torch.from_numpy(np.array(page)) / 255
