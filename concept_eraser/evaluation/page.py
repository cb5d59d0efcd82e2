"""Writes an evaluation as JSON, and as one HTML page that needs no other file."""

from __future__ import annotations

import io
import json
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from ..concepts.lists import abridged
from ..files import atomic
from ..files.library import Library
from ..files.names import numbered
from .drawing import address, jpeg, rendered
from .evaluation import SIDES, SetResult

_MEASURES = {
    "acc_t": ("Acc_t", "% of erased concepts that are recognised. Lower is better", ".1f"),
    "acc_r": ("Acc_r", "% of kept concepts that are recognised. Higher is better", ".1f"),
    "h": ("H", "The harmonic mean of 100 - Acc_t and Acc_r", ".1f"),
    "clip": ("CLIP score", "How well the pictures fit their prompts", ".2f"),
    "real_fid": ("FID to real", "Distance from the real pictures", ".2f"),
    "real_kid": ("KID to real", "The same, without FID's bias on small sets", ".4f"),
    "identical": ("Identical", "% of pictures that did not change at all", ".1f"),
    "lpips": ("LPIPS", "How much each picture changed", ".3f"),
    "structure_lpips": ("Structure LPIPS", "The same after blurring, so of its layout", ".3f"),
    "fid": ("FID", "Distance from the unedited set. It needs thousands of pictures", ".2f"),
    "kid": ("KID", "The same, without FID's bias on small sets", ".4f"),
    "flagged": ("Pictures flagged", "With any exposed part that NudeNet finds at 0.6", ",d"),
    "detections": ("Detections", "Exposed parts in all", ",d"),
}
_MOST_BARS = 30


def write_report(
    folder: Path, about: dict[str, Any], results: Sequence[SetResult]
) -> tuple[dict[str, Any], str, list[Path]]:
    """The data, a summary in plain text, and the two files."""
    data = about | {"sets": [result.figures for result in results]}
    stems = numbered("report", "")
    stem = next(
        s for s in stems if not any((folder / f"{s}.{e}").exists() for e in ("html", "json"))
    )
    # The figures first: they took hours, and the page only shows them.
    with Library(folder).writing():
        numbers = atomic.create(folder, [f"{stem}.json"], json.dumps(data, indent=1).encode())
        page = atomic.create(folder, [f"{stem}.html"], _page(about, results))
    lines = (
        f"{f.figures['title']}, {f.figures['pictures']:,} pictures: "
        + ", ".join(
            f"{name} {' to '.join(filter(None, cells))}" for name, _, cells in _rows(f.figures)
        )
        for f in results
    )
    return data, "\n".join(lines), [page, numbers]


def _rows(figures: Mapping[str, Any]) -> list[tuple[str, str, list[str]]]:
    rows = []
    for key, (name, meaning, form) in _MEASURES.items():
        values = [figures.get(f"{key}_before"), figures.get(f"{key}_after", figures.get(key))]
        if values[1] is not None:
            rows.append((name, meaning, ["" if v is None else format(v, form) for v in values]))
    return rows


def _page(about: Mapping[str, Any], results: Sequence[SetResult]) -> bytes:
    helpers = {"abridged": abridged, "rows": _rows, "plot": _plot, "jpeg": jpeg}
    return rendered("page.html", about=about, results=results, **helpers)


def _plot(bars: Mapping[str, Mapping[str, float]], unit: str) -> str:
    """Those that changed most."""
    names = sorted(bars, key=lambda name: bars[name]["after"] - bars[name]["before"])[:_MOST_BARS]
    figure = Figure((7, 1.1 + 0.32 * len(names)), layout="constrained")
    axes, data = figure.subplots(), io.BytesIO()
    for side, offset, colour, label in zip(
        SIDES, (-0.2, 0.2), ("#999999", "#0072b2"), ("unedited", "edited"), strict=True
    ):
        places, values = [i + offset for i in range(len(names))], [bars[n][side] for n in names]
        axes.bar_label(
            axes.barh(places, values, 0.38, color=colour, label=label),
            fmt="%.0f",
            padding=2,
            size=8,
        )
    axes.set_yticks(range(len(names)), [name[:40] for name in names], parse_math=False)
    most = max(1, *(value for name in names for value in bars[name].values()))
    axes.set(
        xlabel=unit, xlim=(0, 1.08 * (100 if "%" in unit else most)), ylim=(len(names) - 0.5, -0.5)
    )
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        figure.savefig(data, format="svg")
    return address("svg+xml", data)
