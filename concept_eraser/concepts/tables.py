"""Finds the names in a list file as people save it: with a title, a header, or other columns."""

from __future__ import annotations

import csv
import re
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from ..errors import EraserError

EVERY_COLUMN = "every column"

_SEPARATORS = "\t;,"
_ROWS_BEFORE_HEADER = 12
_NOUNS = r"concepts?|artists?|styles?|persons?|people|objects?|tags?|terms?|keywords?|characters?"
_NAMES = re.compile(rf"concepts?|(?:(?:{_NOUNS}|full) ?)?names?")
_SUBJECTS = re.compile(rf"{_NOUNS}|celebrit(?:y|ies)|words?|items?")
_ALSO_CONCEPTS = ("person", "people", "object", "style", "tag", "character")
_OTHER_NAMES = re.compile(r"alias(?:es)?|aka|also known as|other names?|synonyms?")
_TITLE = re.compile(
    r".*:|(?:.* )?(?:(?:block|black|ban|deny|opt.?out) ?list|list of|to (?:erase|block|remove))\b.*"
    r"|(?:exported|generated|updated|created) (?:on|by|from|at|\d).*"
)
_NO_NAME = re.compile(r"[\W\d_]*")


class ColumnError(EraserError):
    """It cannot be told which column holds the names."""

    def __init__(self, message: str, choices: Sequence[str]) -> None:
        super().__init__(message)
        self.choices = choices


class Names(NamedTuple):
    text: str
    """As it would be typed, with each row on the line that it had."""
    notes: tuple[str, ...]
    """What was left out."""


class _Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


def names_in(text: str, source: str, table: bool, column: str = "") -> Names:
    """`table` says that it is a spreadsheet's file. Any other is one only if it has a header.

    `column` is a heading, a number from 1, or `EVERY_COLUMN`.
    """
    lines = text.lstrip("\ufeff").splitlines()
    separators = _SEPARATORS
    if lines and (hint := re.fullmatch(r'"?sep=(.)"?[,;\t ]*', lines[0], re.IGNORECASE)):
        lines[0], separators, table = "", hint[1], True
    if not table and max(map(len, lines), default=0) > csv.field_size_limit():
        return Names(text, ())
    readings = [_rows(lines, each, source) for each in separators]
    piped = _rows(lines, "|", source)  # Without a header, a bar joins a concept's names.
    headed = [r for r in readings if _header(r) is not None]
    headed += [piped] if (at := _header(piped)) is not None and len(piped[at].filled) > 1 else []
    rows = max(headed or readings, key=lambda r: sum(len(row.cells) > 1 for row in r))
    start = _header(rows)
    header = None if start is None else rows[start]
    skipped = _titles(rows, source, table) if start is None else rows[: start + 1]
    body = rows[len(skipped) :]
    notes = [f"Line {r.line} is left out as a heading: {', '.join(r.filled)[:80]}" for r in skipped]

    if table or (header and len(header.filled) > 1):
        columns = _columns(header, body, column, source)
        if header and len(header.filled) > len(columns):
            notes.append(f"Only the column '{header.cells[columns[0]]}' gives concepts.")
        apart = column == EVERY_COLUMN or not header
        kept = {row.line: _typed(row, columns, apart, source) for row in body}
        lines = [kept.get(number, "") for number in range(1, len(lines) + 1)]
    elif skipped:
        lines[: skipped[-1].line] = [""] * skipped[-1].line
    return Names("\n".join(lines), tuple(notes))


def _rows(lines: Sequence[str], separator: str, source: str) -> list[_Row]:
    """Without blank rows and comments. A lone # before other cells heads their numbers."""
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
    return first.startswith(("#", "```")) and not (first == "#" and second)


def _heading(cell: str) -> str:
    return " ".join(re.sub(r"\(.*\)|[\W_]", " ", cell).casefold().split())


def _header(rows: Sequence[_Row]) -> int | None:
    """It follows titles only: rows that are narrower than it, or read like one."""
    for index, row in enumerate(rows[:_ROWS_BEFORE_HEADER]):
        headings = [*map(_heading, row.filled)]
        plainly = any(map(_NAMES.fullmatch, headings))
        subjects = [h for h in headings if _SUBJECTS.fullmatch(h) and h not in _ALSO_CONCEPTS]
        above = all(len(r.filled) < len(headings) or _is_title(r) for r in rows[:index])
        apart = index and row.line > rows[index - 1].line + 1
        if (plainly and (above or apart or index == 1)) or (subjects and above):
            return index
    return None


def _is_title(row: _Row) -> bool:
    return bool(_TITLE.fullmatch(" ".join(row.filled).casefold()))


def _titles(rows: Sequence[_Row], source: str, table: bool) -> list[_Row]:
    titles = list(takewhile(_is_title, rows[:-1]))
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
    """The names' column, and then any with other names."""
    headings = [*map(_heading, header.cells)] if header else []
    cells = [(place, cell) for row in body for place, cell in enumerate(row.cells) if cell]
    used = sorted({place for place, cell in cells if not _NO_NAME.fullmatch(cell)})
    others = [place for place, heading in enumerate(headings) if _OTHER_NAMES.fullmatch(heading)]
    if column == EVERY_COLUMN or (not column and not header and (len(used) < 2 or len(body) == 1)):
        return used or [0]
    if number := re.match(r"([1-9][0-9]{0,3})(:|$)", column):
        found = [place for place in used if place == int(number[1]) - 1]
    elif column:
        found = [place for place, heading in enumerate(headings) if heading == _heading(column)]
    else:
        found = [i for i, h in enumerate(headings) if _NAMES.fullmatch(h) or _SUBJECTS.fullmatch(h)]
        found = [i for i in found if _NAMES.fullmatch(headings[i])] or found
    if header and (long := next((r for r in body if any(r.cells[len(headings) :])), None)):
        raise EraserError(
            f"Line {long.line} of {source} has more cells than its header. Put quotes around a "
            "name that holds a comma or semicolon, and give each concept a line."
        )
    if len(found) == 1:
        return [*found, *(place for place in others if place not in found)]
    samples = dict(reversed(cells)) | dict(enumerate(header.cells if header else ()))
    choices = [f"{place + 1}: {samples[place][:40]}" for place in used[:30]]
    raise ColumnError(
        f"It is not clear which column of {source} holds the concepts ({'; '.join(choices)}). "
        "Choose one, or give it the heading 'name'.",
        [*choices, EVERY_COLUMN],
    )


def _typed(row: _Row, columns: Sequence[int], apart: bool, source: str) -> str:
    """A cell is one concept, whatever commas it holds, unless it lists other names."""
    first, *others = (row.cells[place] if place < len(row.cells) else "" for place in columns)
    if any("\n" in cell for cell in [first, *(others if apart else ())]):
        raise EraserError(
            f"Line {row.line} of {source} has a name with a line break or open quote."
        )
    if apart:
        return ", ".join(map(_protected, [first, *others]))
    more = [name for cell in others for name in re.split("[,;\n]", cell)]
    return " | ".join(map(_protected, [first, *more])) if first else ""


def _protected(cell: str) -> str:
    names = (name.strip() for name in cell.split("|"))
    return " | ".join(
        '"' + n.replace('"', '""') + '"' if re.search('[,;\t]|^"', n) else n for n in names
    )
