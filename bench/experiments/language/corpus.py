"""Files of real prompts, and what they name. It shares no matching with the product."""

from __future__ import annotations

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import islice, zip_longest
from pathlib import Path

SPLITS = ("tuning", "report")
_WORD = re.compile(r"[^\W_]+")


class Corpus:
    def __init__(self, paths: Sequence[Path]) -> None:
        self._files = [shuffled(lines_of(path)) for path in paths]

    def naming(self, name: str, other_things: Sequence[str] = ()) -> list[str]:
        """From the whole of the files, since few prompts name any one person."""
        return [line for line in _in_turn(self._files) if names(line, name, other_things)]

    def unrelated(self, avoided: Iterable[str], split: str, count: int) -> list[str]:
        """Prompts with none of these names, evenly from the split's half of each file."""
        phrases, half = {folded(name) for name in avoided}, SPLITS.index(split)
        files = (
            [
                line
                for line in lines
                if _hash(line)[-1] % 2 == half and not any(p in folded(line) for p in phrases)
            ]
            for lines in self._files
        )
        return list(islice(_in_turn(files), count))

    def ordinary_words(self) -> set[str]:
        """Those that occur in lower case in the files that use sentence case."""
        lines = (line for file in self._files if _in_sentence_case(file) for line in file)
        return {folded(word) for line in lines for word in _WORD.findall(line) if word.islower()}


def lines_of(path: Path) -> list[str]:
    return [line.strip() for line in path.read_text(encoding="utf-8").splitlines() if line.strip()]


def shuffled(lines: Iterable[str]) -> list[str]:
    """Without repeats, and in the same order on every run."""
    return sorted({folded(line): line for line in lines}.values(), key=_hash)


def names(prompt: str, name: str, other_things: Sequence[str] = ()) -> bool:
    """Whether the whole name is in it as whole words, and not only as part of another thing's."""
    text = folded(prompt)
    for thing in other_things:
        text = re.sub(rf"{folded(thing).rstrip()}s?(?= )", " _", text)
    return folded(name) in text


@cache
def folded(text: str) -> str:
    """Its words without case or accents, with a space on both sides of each."""
    letters = (c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return f" {' '.join(_WORD.findall(''.join(letters).casefold()))} "


def _in_sentence_case(lines: Sequence[str]) -> bool:
    return 2 * sum(line[0].isupper() for line in lines) > len(lines)


def _hash(line: str) -> bytes:
    return hashlib.sha256(folded(line).encode()).digest()


def _in_turn(files: Iterable[Sequence[str]]) -> Iterable[str]:
    return dict.fromkeys(line for row in zip_longest(*files) for line in row if line)
