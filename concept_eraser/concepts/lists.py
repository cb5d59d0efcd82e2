"""Reads concept lists as people type and paste them."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..errors import EraserError
from .tables import names_in
from .text import read_text

MAX_CONCEPTS = 10_000
MAX_NAMES = 16
MAX_NAME_LENGTH = 200
MAX_LIST_LENGTH = 4_000_000
EMBEDDING_PREFIX = "embedding:"

# Quotes and other scripts' separators become their plain forms.
_PLAIN = str.maketrans(
    dict.fromkeys("\u201c\u201d\u201e\u201f\u00ab\u00bb\uff02", '"')
    | dict.fromkeys("\u2018\u2019\u201a\u201b", "'")
    | dict.fromkeys("\uff0c\u3001\u060c\u2022", ",")
    | dict.fromkeys("\uff1b\u061b", ";")
    | {"\uff5c": "|"}
)
_INVISIBLE = re.compile("[\ufeff\u200b\u2060\u00ad\u200e\u200f]")
_BULLET = re.compile(
    r"""^(?:
          [\u00b7\u2022\u2023\u25a0-\u25ff\u2794-\u27bf\uf0a7\uf0b7]  # Shapes, arrows, and Word's.
        | (?:[-*+\u2013\u2014]|\d{1,5}[.)])(?:\s|(?=[^\W\d_]))
        | \d{1,5}[\t\u3001]
    )""",
    re.VERBOSE,
)
_FIELD = re.compile(
    r"""[ ]*(?:
          "(?P<double>(?:[^"]|"")*)"[ ]*
        | '(?P<single>(?:[^']|(?<=\w)'(?=\w))*)'[ ]*
        | \({1,9}?(?P<weighted>(?:\\.|[^\\()]|\([^()]*\))*):[ ]*-?(?:\d+\.?\d*|\.\d+)[ ]*\)+[ ]*
        | (?P<bare>(?:\([^()\t]*\)|[^,;|\t])*)
    )(?P<end>[,;|\t]|$|(?<=[) ])(?=\())""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class Concept:
    """One thing to erase or keep: its name, then any other names that it goes by."""

    names: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.names[0]

    def __str__(self) -> str:
        """As it would be typed."""
        return " | ".join(map(_typed, self.names))


def _typed(name: str) -> str:
    with suppress(EraserError):
        if not re.search("[,;|]", name) and _parse_line(name)[:1] == [[name]]:
            return name
    return '"' + name.replace('"', '""') + '"'


def identity(name: str) -> str:
    """What two spellings of one name have in common."""
    if name.startswith(EMBEDDING_PREFIX):
        return name
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def abridged(names: Sequence[str], most: int, total: int = 0, separator: str = "; ") -> str:
    """The first few, "and N more". `total` is needed only if `names` are not all of them."""
    rest = (total or len(names)) - most
    return separator.join(names[:most]) + (f" and {rest:,} more" if rest > 0 else "")


def unaccented(text: str) -> str:
    """Without apostrophes, or accents on Latin letters. Other scripts need their marks."""
    bare = re.sub("(?<=[a-zA-Z])[\u0300-\u036f]+|'", "", unicodedata.normalize("NFD", text))
    return unicodedata.normalize("NFC", bare)


def spellings(name: str) -> tuple[str, ...]:
    """A name as a sentence spells it, then as a tag does if that differs."""
    if name.startswith(EMBEDDING_PREFIX):
        return (name,)
    if not any(map(str.isalnum, name)):
        return (name,)  # An emoticon tag, such as ^_^.
    words = name.replace("_", " ").split()
    return tuple(dict.fromkeys([" ".join(words), "_".join(words)]))


def parse_concepts(text: str, source: str = "the concept list") -> tuple[Concept, ...]:
    """The concepts in a text, in order, without repeats. `source` names the text in errors."""
    if len(text) > MAX_LIST_LENGTH:
        raise EraserError(f"There are over {MAX_LIST_LENGTH:,} characters in {source}. Split it.")
    entries: list[list[str]] = []
    for number, line in enumerate(text.splitlines(), 1):
        try:
            entries += _parse_line(line)
        except EraserError as error:
            raise EraserError(f"Line {number} of {source} {error}") from None
    concepts = merge_repeats(entries)
    if len(concepts) > MAX_CONCEPTS:
        raise EraserError(
            f"There are {len(concepts):,} concepts in {source}, and the limit is "
            f"{MAX_CONCEPTS:,}. Split it."
        )
    for concept in concepts:
        if len(concept.names) > MAX_NAMES:
            raise EraserError(
                f"'{concept.name}' has {len(concept.names)} names in {source}, and the limit is "
                f"{MAX_NAMES}. Put commas between concepts, and | only between names of one."
            )
    return concepts


def read_concepts(path: Path) -> tuple[Concept, ...]:
    """The concepts in a text file, which is read exactly as a text box is."""
    return parse_concepts(read_text(path), f"'{path.name}'")


def read_list(text: str, name: str, column: str = "") -> tuple[tuple[Concept, ...], list[str]]:
    """The concepts in a txt or csv file's text, with notes on whatever was left out."""
    table = name.lower().endswith((".csv", ".tsv"))
    text, notes = names_in(text, f"'{name}'", table, column)
    if not (concepts := parse_concepts(text, f"'{name}'")):
        raise EraserError(f"'{name}' names no concept. Give each concept a line.")
    return concepts, list(notes)


def merge_repeats(entries: Iterable[Iterable[str]]) -> tuple[Concept, ...]:
    """Entries that share a name are one concept, which keeps its first place and spelling."""
    merged: dict[int, dict[str, str]] = {}
    place_of: dict[str, int] = {}
    for place, entry in enumerate(entries):
        names = [(identity(name), name) for name in entry]
        first, *others = sorted({place_of[k] for k, _ in names if k in place_of}) or [place]
        for key, name in [
            *(pair for other in others for pair in merged.pop(other).items()),
            *names,
        ]:
            merged.setdefault(first, {}).setdefault(key, name)
            place_of[key] = first
    return tuple(Concept(tuple(names.values())) for names in merged.values())


def _parse_line(line: str) -> list[list[str]]:
    line = re.sub(r"[^\S\t]", " ", unicodedata.normalize("NFC", _INVISIBLE.sub("", line))).strip()
    if line.startswith(("#", "```")):
        return []
    if re.search(r"[\x00-\x08\x0e-\x1f\x7f\ud800-\udfff]", line):
        raise EraserError("holds characters that are not text. Save or paste it as UTF-8.")
    line = re.sub(r"\*\*(\w[^*]*)\*\*", r"\1", _BULLET.sub("", line)).translate(_PLAIN)
    entries: list[list[str]] = [[]]
    for name, end in _fields(line):
        name = " ".join(re.sub(r"\\([()])", r"\1", name).split())
        if len(name) > MAX_NAME_LENGTH:
            raise EraserError(
                f"has a name of over {MAX_NAME_LENGTH} characters ('{name[:30]}...'). "
                "Put commas or line breaks between concepts."
            )
        if name.strip("-_*=.\u2013\u2014 "):  # A rule or an empty bullet names nothing.
            entries[-1].append(name)
        if end != "|":
            entries.append([])
    return entries


def _fields(text: str) -> Iterator[tuple[str, str]]:
    """Each name in a line, with the separator that follows it."""
    for field in _FIELD.finditer(text):
        if field["weighted"] is not None:
            *inner, (last, _) = _fields(field["weighted"])
            yield from inner
            yield last, field["end"]
        elif field["double"] is not None:
            yield field["double"].replace('""', '"'), field["end"]
        elif field["single"] is not None:
            yield field["single"], field["end"]
        elif field["bare"].startswith('"') and field["bare"].count('"') % 2:
            raise EraserError(f"opens a quote that does not close around a name: {field['bare']}")
        else:
            yield field["bare"], field["end"]
        if field.end() == len(text) and not field["end"]:
            return
