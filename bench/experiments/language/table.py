"""Counts outcomes, and prints them as Markdown with a column for each encoder and mode."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from .prompts import MODES, Prompt


class Table:
    def __init__(self, rows: Sequence[str] = ()) -> None:
        """These rows come first, and others as they are met."""
        self._categories: dict[str, set[str]] = {row: set() for row in rows}
        self._columns: dict[str, None] = {}
        self._cells: dict[tuple[str, str, str], list[bool]] = defaultdict(list)
        self._faults: list[str] = []

    def count(self, encoder: str, mode: str, row: str, category: str, opened: bool) -> None:
        self._columns |= dict.fromkeys(f"{encoder}, {each}" for each in MODES)
        self._categories.setdefault(row, set()).add(category)
        for part in {"", category}:
            self._cells[row, part, f"{encoder}, {mode}"].append(opened)

    def fault(self, encoder: str, mode: str, what: str, prompt: Prompt) -> None:
        self._faults.append(f"- {encoder}, {mode}: {what}: {prompt.text}")

    def markdown(self) -> str:
        lines = [["", *self._columns], ["---"] * (1 + len(self._columns))]
        for row, categories in self._categories.items():
            for category in sorted({"", *categories}) if categories else ():
                cells = (_share(self._cells[row, category, column]) for column in self._columns)
                lines.append([f"- {category}" if category else f"**{row}**", *cells])
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)

    def faults(self) -> str:
        return "\n".join(sorted(self._faults))


def _share(outcomes: Sequence[bool]) -> str:
    if not outcomes:
        return "n/a"
    return f"{sum(outcomes)}/{len(outcomes)} ({sum(outcomes) / len(outcomes):.1%})"
