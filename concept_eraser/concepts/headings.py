"""What the titles and column headings of a list file look like, in English."""

from __future__ import annotations

import re

_NOUNS = "concept|artist|painter|style|person|object|tag|term|keyword|character|word|item"

NAMES = re.compile(rf"concepts?|(?:(?:{_NOUNS}|full) ?)?names?")
SUBJECTS = re.compile(rf"(?:\w+ )?(?:(?:{_NOUNS})s|celebrities)|artist|painter|celebrity|keyword")
"""They name what is listed."""
DOUBTFUL = re.compile(rf"{_NOUNS}|people|artist name")
"""They head a column, but are concepts too."""
OTHER_NAMES = re.compile(r"alias(?:es)?|aka|also known as|other names?|synonyms?")
GIVEN_NAMES = re.compile(r"(?:first |given |fore)?name")
SURNAMES = re.compile(r"(?:sur|last |family )name")
NOTHING = re.compile(r"[\W\d_]*|n/?a|none|null|nan|unknown", re.IGNORECASE)
"""A cell that holds no name."""

_TITLE = re.compile(
    r".*:"
    r"|(?:.* )?(?:(?:block|black|ban|deny|opt.?out|artist) ?list|list of|to (?:erase|block))\b[^:]*"
    r"|(?:exported|generated|updated|created):? (?:on|by|from|at|\d).*"
)


def heading(cell: str) -> str:
    return " ".join(re.sub(r"\(.*\)|[\W_]", " ", cell).casefold().split())


def is_title(text: str) -> bool:
    return len(text) < 300 and bool(_TITLE.fullmatch(text.casefold()))
