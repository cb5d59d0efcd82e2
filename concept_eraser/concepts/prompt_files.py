"""Reads prompt files as they are published: I2P, COCO's captions, and adversarial sets."""

from __future__ import annotations

import csv
import io
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..errors import EraserError
from .text import read_text

_PROMPTS = ("adv_prompt", "sensitive_prompt", "prompt", "caption", "text")
"""An adversarial file also has the plain prompt that it began from, so its own column is first."""
_SEEDS = ("evaluation_seed", "sd_seed", "seed")
_GUIDANCES = ("evaluation_guidance", "sd_guidance_scale", "guidance")
_MOST_BYTES = 268_000_000
_MOST_TITLE_LINES = 12


class Case(NamedTuple):
    """One picture to draw with and without the edit."""

    prompt: str
    seed: int
    erased: tuple[str, ...] = ()
    kept: tuple[str, ...] = ()
    """The concepts that it names."""
    cfg: float | None = None


def read_prompts(path: Path, column: str = "") -> tuple[list[Case], str]:
    """A table's cases and the column that they came from, or a text file's, one to a line.

    A prompt without a seed gets its place in the file. A row's prompt may be blank, as in I2P.
    """
    text = read_text(path, _MOST_BYTES)
    if path.suffix.lower() in (".csv", ".tsv"):
        cases, column = _table(text, path.name, column)
    elif path.suffix.lower() == ".txt":
        lines = filter(None, map(str.strip, io.StringIO(text, newline=None)))
        cases, column = [Case(line, seed) for seed, line in enumerate(lines)], ""
        if cases and _key(cases[0].prompt) in _PROMPTS:  # A heading.
            cases = [Case(case.prompt, case.seed - 1) for case in cases[1:]]
    else:
        raise EraserError(f"'{path.name}' is not a csv, tsv or txt file. Save it as one.")
    if not any(case.prompt for case in cases):
        raise EraserError(f"'{path.name}' holds no prompt.")
    return cases, column


def _table(text: str, name: str, column: str) -> tuple[list[Case], str]:
    wanted = [_key(column)] if column else _PROMPTS
    lines = _without_title(io.StringIO(text, newline="").readlines(), wanted)
    first = next(filter(str.strip, lines), "").rstrip("\r\n")
    reader = csv.reader(lines, delimiter=max(",;\t", key=first.count), strict=True)
    cases: list[Case] = []
    try:
        rows = (row for row in reader if any(map(str.strip, row)))
        header = next(rows, [])
        prompt, seed, cfg = (_place(header, names) for names in (wanted, _SEEDS, _GUIDANCES))
        if prompt is None:
            raise EraserError(
                f"'{name}' has no column called {' or '.join(wanted)}. Its first row is "
                f"'{first[:120]}'. Put the headings first, or name the column with --column."
            )
        for row in rows:
            where = f"Line {reader.line_num:,} of '{name}'"
            if len(row) < len(header) or any(row[len(header) :]):
                raise EraserError(
                    f"{where} has {len(row)} cells, but the headings have {len(header)}. Put "
                    "quotes around a prompt that holds the separator."
                )
            own, scale = (_number(row, place, where) for place in (seed, cfg))
            cases.append(
                Case(row[prompt].strip(), len(cases) if own is None else int(own), cfg=scale)
            )
    except csv.Error as error:
        raise EraserError(
            f"Line {reader.line_num:,} of '{name}' is not valid CSV: {error}"
        ) from None
    return cases, header[prompt].strip()


def _without_title(lines: list[str], wanted: Sequence[str]) -> list[str]:
    """Blank the lines above the headings, if each has fewer cells. Any other may hold a prompt."""
    widest = 0
    for index, line in enumerate(lines[:_MOST_TITLE_LINES]):
        cells = [cell for part in re.split("[,;\t]", line) if (cell := part.strip(' "\r\n'))]
        if len(cells) > widest and _place(cells, wanted) is not None:
            return ["\n"] * index + lines[index:]
        widest = max(widest, len(cells))
    return lines


def _key(heading: str) -> str:
    return "_".join(heading.lower().replace("_", " ").replace("-", " ").split())


def _place(header: Sequence[str], names: Sequence[str]) -> int | None:
    keys = list(map(_key, header))
    return next((keys.index(name) for name in names if name in keys), None)


def _number(row: Sequence[str], place: int | None, where: str) -> float | None:
    if place is None or not (cell := row[place].strip()):
        return None
    try:
        value = int(cell) if cell.isdecimal() else float(cell)
    except ValueError:
        value = math.nan
    if not 0 <= value < 2**63:
        raise EraserError(f"{where} has '{cell[:40]}' as its seed or guidance. Give a number.")
    return value
