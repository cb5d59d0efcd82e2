"""List files as people save them."""

import random
from contextlib import suppress

import pytest

from concept_eraser.concepts.lists import parse_concepts, read_list
from concept_eraser.concepts.tables import ColumnError
from concept_eraser.concepts.text import decoded
from concept_eraser.errors import EraserError

EXPECTED = parse_concepts('Cézanne\n"Tyler, the Creator"\nAda Lune | Blue Hour')
LINES = 'Cézanne\n"Tyler, the Creator"\nAda Lune | Blue Hour\n'
TABLE = 'id,name,notes\n1,Cézanne,\n2,"Tyler, the Creator","two\nlines"\n3,Ada Lune | Blue Hour,x\n'
SEMICOLONS = "NR;ARTIST\n1;Cézanne\n2;Tyler, the Creator\n;\n3;Ada Lune | Blue Hour\n"


def read(data, name, column=""):
    return read_list(decoded(data, name), name, column)


@pytest.mark.parametrize("name", ["list.txt", "LIST.CSV"])
@pytest.mark.parametrize(
    "text",
    [
        LINES,
        "Name\n" + LINES,
        "Artists:\n" + LINES,
        "Our block list\n\n" + LINES,
        "Studio North\n\nconcept\n" + LINES,
        "# a note\n" + LINES + "CÉZANNE\n",
        TABLE,
        TABLE.replace("\n1,", "\n#1,").replace("name", "Person"),
        "Banned artists\n=====\n" + LINES.replace("Ada", "\nPeople:\nAda"),
        '| Name |Born|\n|---|---|\n|Cézanne|1839|\n| Tyler, the Creator |\n|"Ada Lune|Blue Hour"|',
        'First name,Surname,AKA\n,Cézanne,N/A\n"Tyler,",the Creator,n/a\nAda,Lune,Blue Hour',
        f"```csv\nartist\n{LINES}```",
        TABLE.replace("id,", "#,"),
        "Studio North,,\nExported 2026-01-05,,\n,,\n" + TABLE,
        SEMICOLONS,
        "sep=;\n" + SEMICOLONS,
        SEMICOLONS.replace(";", "\t"),
        'Artist name,Aliases\nCézanne,\n"Tyler, the Creator"\nAda Lune,Blue Hour\n',
        "style|name|aka\noil|Cézanne|\nrap|Tyler, the Creator|\nflat|Ada Lune|Blue Hour\n",
    ],
)
def test_any_layout_gives_the_same_list(text, name):
    for encoding, ending in ("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r"):
        concepts, notes = read(text.replace("\n", ending).encode(encoding), name)
        assert concepts == EXPECTED
        assert bool(notes) == (not text.startswith(("Cézanne", "# ")))


@pytest.mark.parametrize("name", ["list.txt", "list.csv"])
@pytest.mark.parametrize(
    "text", ["person\ncat\ndog", "cat\ndog\nartist\nword", "cat, dog, object", "cat\n\ndog\n\nowl"]
)
def test_concepts_are_not_taken_for_headings(text, name):
    assert read(text.encode(), name)[0] == parse_concepts(text)


@pytest.mark.parametrize(
    "text",
    [
        "watermark, signature, artist name, logo\ntext, username, url, stamp",
        "watermark, artist name",
        "watermark\nartist_name\nlogo",
        "Block list: Van Gogh, Monet\nPicasso\nDali",
    ],
)
def test_a_text_file_of_tags_loses_none(text):
    assert read(text.encode(), "tags.txt")[0] == parse_concepts(text)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (LINES.encode("cp1252"), "CSV UTF-8"),
        (b"name\0\n\0a\0", "not text|UTF-8"),
        (b"PK\x03\x04" + bytes(40), "workbook"),
        (b"name\n", "names no concept"),
        (b'["Van Gogh", "Monet"]', "is JSON"),
        (b"Monet\nDali\n\nNames\nAda Lune", "Line 4.*reads like a header"),
        (b"Name,Artist\nWater Lilies,Monet", "not clear which column"),
        (b"Studio North\n\ncat\ndog\n", "Line 1.*like a title"),
        (b"id,name\n1,Tyler, the Creator\n", "Line 2.*more cells"),
        (b'name\ncat\n"dog\nowl\n', "Line 3.*open quote"),
    ],
)
def test_what_cannot_be_read_is_named(data, cause):
    with pytest.raises(EraserError, match=cause):
        read(data, "list.csv")


def test_an_unclear_column_is_asked_for():
    data = b"1,red,apple\n2,blue,box\n"
    with pytest.raises(ColumnError):
        read(data.replace(b",", b"\t"), "list.txt")
    with pytest.raises(ColumnError) as caught:
        read(data, "list.csv")
    answers = [[c.name for c in read(data, "list.csv", each)[0]] for each in caught.value.choices]
    assert answers == [
        ["red", "blue"],
        ["apple", "box"],
        ["blue"],
        ["box"],
        ["red", "apple", "blue", "box"],
    ]


def test_random_damage_gives_a_clear_error_or_a_list_that_can_be_typed_again():
    rng, readable = random.Random(0), 0
    for _ in range(1500):
        data = bytearray(rng.choice([LINES, TABLE, SEMICOLONS]).encode())
        for _ in range(rng.randrange(1, 4)):
            at = rng.randrange(len(data))
            data[at : at + rng.randrange(3)] = bytes([rng.choice(b'",;|\t\n\r#:1.-\0\xff a')])
        with suppress(EraserError):
            concepts, _ = read(bytes(data), rng.choice(["a.txt", "a.csv"]))
            assert parse_concepts("\n".join(map(str, concepts))) == concepts
            readable += 1
    assert 500 < readable < 1500
