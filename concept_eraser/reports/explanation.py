"""Says in plain words which erasers some prompts open, and what a scan found."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ..edits.gated.gate_type import LIKENESS, MEANING, NAME, WORDING
from ..fitting.explaining.explainer import Explanation, Hit
from ..fitting.explaining.scan import Scanned

_WHY = {
    NAME: "its name",
    WORDING: "one of its other wordings",
    LIKENESS: "it reads like the name",
    MEANING: "the model takes it for the concept",
}
_MOST_SHOWN = 40


def write_explanations(explained: Sequence[Explanation]) -> str:
    paragraphs = [_listing([f'"{one.prompt}"', *_lines(one)]) for one in explained]
    opened = sum(bool(one.hits) for one in explained)
    paragraphs.append(f"Prompts that open an eraser: {opened:,} of {len(explained):,}.")
    if explained and (ungated := explained[0].ungated):
        paragraphs.append(
            _listing([f"These may act on any prompt, whatever its words: {_some(ungated)}."])
        )
    return "\n\n".join(paragraphs)


def write_scan(scanned: Sequence[Scanned]) -> str:
    def paragraph(one: Scanned) -> str:
        if one.as_claimed is None:
            return _listing([one.concept, "It reads no words, so only a check can tell."])
        claim = "Its own name opens it."
        if not one.as_claimed:
            claim = "WARNING: its own name does not open it, so it does not erase what it claims."
        found = "No other name or word that was tried opens it."
        if one.blocks:
            words = [f'"{hit.words}" ({hit.margin:+.2f})' for hit in one.blocks]
            found = f"It {'also ' * one.as_claimed}opens on {_some(words)}."
        return _listing([one.concept, claim, found])

    return "\n\n".join(map(paragraph, scanned))


def printable(line: str) -> str:
    """A stranger's file or prompt must not be able to send a terminal commands."""
    return "".join(c if c.isprintable() else " " for c in line)


def _lines(one: Explanation) -> list[str]:
    def opened(hit: Hit) -> str:
        return f'Erases {hit.concept}, on "{hit.words}": {_WHY[hit.by]}. Margin {hit.margin:+.2f}.'

    near = [f"{hit.concept} ({hit.margin:+.2f})" for hit in one.near]
    lines = list(map(opened, one.hits)) or ["No eraser opens."]
    return lines + [f"Nearly opens: {_some(near)}."] * bool(near)


def _some(items: Sequence[str]) -> str:
    more = len(items) - _MOST_SHOWN
    return ", ".join(items[:_MOST_SHOWN]) + f" and {more:,} more" * (more > 0)


def _listing(lines: Iterable[str]) -> str:
    return "\n- ".join(map(printable, lines))
