"""Finds the names in a list file as people save it: with a title, a header, or other columns."""

from __future__ import annotations

import csv
import re
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from ..errors import EraserError
from . import headings as words

EVERY_COLUMN = "every column"

_HEADED = ", which is its heading"
_ROWS_BEFORE_HEADER = 12
_RULE = re.compile(r"[-=_|:+ ]+")


class ColumnError(EraserError):
    """It cannot be told which column holds the names."""

    def __init__(self, message: str, choices: Sequence[str]) -> None:
        super().__init__(message)
        self.choices = choices


class Names(NamedTuple):
    """The names that were found in a file, and notes on what was left out."""

    text: str
    """As it would be typed, with each row on the line that it had."""
    notes: tuple[str, ...]


class _Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def is_title(self) -> bool:
        return words.is_title(" ".join(self.filled))

    def cell(self, place: int) -> str:
        return self.cells[place] if place < len(self.cells) else ""

    def places(self, pattern: re.Pattern[str]) -> list[int]:
        return [i for i, cell in enumerate(self.cells) if pattern.fullmatch(words.heading(cell))]


def names_in(text: str, source: str, table: bool, column: str = "") -> Names:
    """`table` marks a spreadsheet's file. `column` is one of a `ColumnError`'s choices."""
    lines = text.lstrip("\ufeff").splitlines()
    if re.match(r'\s*[\[{]\s*"', text.lstrip("\ufeff")):
        raise EraserError(f"{source} is JSON. Save it with one concept on each line.")
    if not table and max(map(len, lines), default=0) > csv.field_size_limit():
        return Names(text, ())
    rows, table = _reading(lines, source, table)
    if (start := _header(rows, source, table)) is None:
        start = len(_titles(rows, source, table))
        start, header = (start + 1, rows[start]) if column.endswith(_HEADED) else (start, None)
    else:
        start, header = start + 1, rows[start]
    sections = [row for row in rows[start:] if len(row.filled) == 1 and row.filled[0][-1] == ":"]
    skipped = {row.line: ", ".join(row.filled)[:80] for row in [*rows[:start], *sections]}
    notes = [f"Line {line} is left out as a heading: {text}" for line, text in skipped.items()]
    body = [row for row in rows if row.line not in skipped]
    if body and not header and (doubtful := body[0].places(words.DOUBTFUL)) and len(body) > 1:
        notes.append(f"'{body[0].cells[doubtful[0]]}' is taken as a concept, not as a heading.")

    if not table:
        return Names("\n".join(t * (n not in skipped) for n, t in enumerate(lines, 1)), (*notes,))
    columns = _columns(header, body, column, source)
    if header and len(header.filled) > 1:
        notes.append(f"The concepts are from: {', '.join(map(header.cell, columns))}.")
    kept = {row.line: _typed(row, columns, header, column == EVERY_COLUMN, source) for row in body}
    return Names("\n".join(kept.get(n, "") for n in range(1, len(lines) + 1)), tuple(notes))


def _reading(lines: list[str], source: str, table: bool) -> tuple[list[_Row], bool]:
    """The rows under the separator that suits them best, and whether they are a table."""
    if lines and (hint := re.fullmatch(r'"?sep=(.)"?[,;\t ]*', lines[0], re.IGNORECASE)):
        return _rows(["", *lines[1:]], hint[1], source), True
    readings = {separator: _rows(lines, separator, source) for separator in "\t;,|"}
    for separator, rows in readings.items():
        wide = next((row for row in rows[:_ROWS_BEFORE_HEADER] if len(row.filled) > 1), None)
        # With a space after it, a text file's comma parts tags and its bar joins names.
        typed = wide and (not table or separator == "|") and f"{separator} " in lines[wide.line - 1]
        if wide and not typed and (_header(rows, source, True, wide_only=True) is not None):
            return rows, True
    if any(re.fullmatch(r"[|: ]*---[-: ]*\|[-|: ]*", line) for line in lines[:_ROWS_BEFORE_HEADER]):
        return readings["|"], True
    tabbed = readings["\t"]
    if len(tabbed) > 1 and len({len(row.cells) for row in tabbed}) == 1 < len(tabbed[0].filled):
        return tabbed, True
    del readings["|"]
    return max(readings.values(), key=lambda rows: sum(len(r.cells) > 1 for r in rows)), table


def _rows(lines: Sequence[str], separator: str, source: str) -> list[_Row]:
    """Without blank rows, rules and comments."""
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True)
    rows, line = [], 1
    try:
        for cells in reader:
            rows.append(_Row(line, [cell.strip(" \t\xa0\ufeff") for cell in cells]))
            line = reader.line_num + 1
    except csv.Error:
        raise EraserError(
            f"Line {line} of {source} opens a quote that never closes, is too long, or is not "
            "UTF-8 text."
        ) from None
    return [row for row in rows if row.filled and not _is_comment(*row.filled[:2])]


def _is_comment(first: str, second: str = "") -> bool:
    if second and re.fullmatch(r"#\d*", first):
        return False  # A column of numbers.
    return first.startswith(("#", "```")) or bool(_RULE.fullmatch(first + second))


def _header(rows: Sequence[_Row], source: str, table: bool, wide_only: bool = False) -> int | None:
    """It follows titles only: rows that are narrower than it, or read like one."""
    for index, row in enumerate(rows[:_ROWS_BEFORE_HEADER]):
        wide = len(row.filled) > 1
        if (wide and (not table or index == len(rows) - 1)) or (wide_only and not wide):
            continue
        doubtful = row.places(words.DOUBTFUL)
        plainly = row.places(words.NAMES) and (
            table or words.heading(row.filled[0]) != "artist name"
        )
        titled = all(len(r.filled) < len(row.filled) or r.is_title for r in rows[:index])
        among_others = wide and (doubtful or row.places(words.SURNAMES))
        if titled and (plainly or row.places(words.SUBJECTS) or among_others):
            return index
        if plainly and not wide:
            if index == 1 and row.line > rows[0].line + 1:
                return index
            raise EraserError(
                f"Line {row.line} of {source}, '{row.filled[0]}', reads like a header, but what is "
                "above it may be concepts. Put # before it, and before any title."
            )
    return None


def _titles(rows: Sequence[_Row], source: str, table: bool) -> list[_Row]:
    titles = list(takewhile(lambda row: row.is_title, rows[:-1]))
    if titles or len(rows) < 3 or len(rows[0].filled) > 1:
        return titles
    first, *rest = rows
    if table and all(len(row.filled) > 1 for row in rest):
        return [first]
    if rest[0].line > first.line + 1 and rest[-1].line - rest[0].line == len(rest) - 1:
        raise EraserError(
            f"Line {first.line} of {source}, '{first.filled[0][:60]}', stands apart like a title. "
            "If it is one, put # before it. If it is a concept, remove the blank line after it."
        )
    return []


def _columns(header: _Row | None, body: Sequence[_Row], column: str, source: str) -> list[int]:
    """The names' column, and then any with surnames or other names."""
    cells = [(place, cell) for row in body for place, cell in enumerate(row.cells) if cell]
    used = sorted({place for place, cell in cells if not words.NOTHING.fullmatch(cell)})
    if column == EVERY_COLUMN or (not column and not header and (len(used) < 2 or len(body) == 1)):
        return used or [0]
    found, more = [], []
    if header:
        if long := next((row for row in body if any(row.cells[len(header.cells) :])), None):
            raise EraserError(
                f"Line {long.line} of {source} has more cells than its header. Put quotes around a "
                "name that holds a comma or semicolon, and give each concept a line."
            )
        surnames = header.places(words.SURNAMES)[:1]
        found = sorted({*header.places(words.NAMES), *header.places(words.SUBJECTS)})
        found = (surnames and header.places(words.GIVEN_NAMES)) or found
        found, more = found or header.places(words.DOUBTFUL), header.places(words.OTHER_NAMES)
        more = surnames + more if found == header.places(words.GIVEN_NAMES) else more
    if number := re.match(r"[1-9][0-9]{0,3}", column):
        found = [place for place in used if place == int(number[0]) - 1]
    if len(found) == 1:
        return [*found, *(place for place in more if place not in found)]
    samples = dict(reversed(cells)) | dict(enumerate(header.cells if header else ()))
    choices = [f"{place + 1}: {samples[place][:40]}" for place in used[:30]]
    raise ColumnError(
        f"It is not clear which column of {source} holds the concepts ({'; '.join(choices)}). "
        "Choose one, or make 'name' its heading and no other's.",
        [*choices, *(choice + _HEADED for choice in choices if not header), EVERY_COLUMN],
    )


def _typed(row: _Row, columns: Sequence[int], header: _Row | None, apart: bool, source: str) -> str:
    """A cell is one concept, whatever commas it holds, unless it lists other names."""
    first, *others = map(row.cell, columns)
    if any("\n" in cell for cell in [first, *(others if apart or not header else ())]):
        raise EraserError(f"Line {row.line} of {source} has a line break or open quote in a name.")
    if apart or not header:
        return ", ".join(map(_protected, [first, *others]))
    if others and columns[1] in header.places(words.SURNAMES):
        first = f"{first} {others.pop(0)}".strip()
    more = [name.strip() for cell in others for name in re.split("[,;\n]", cell)]
    names = [first, *(name for name in more if not words.NOTHING.fullmatch(name))]
    return " | ".join(map(_protected, names)) if first else ""


def _protected(cell: str) -> str:
    names = (name.strip() for name in cell.split("|"))
    return " | ".join(
        '"' + n.replace('"', '""') + '"' if re.search('[,;\t]|^"', n) else n for n in names
    )
