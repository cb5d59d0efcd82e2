"""What an artist is told, and what is left for the details."""

import pytest

from concept_eraser.concepts.kinds import likely_kind
from concept_eraser.concepts.lists import Concept, parse_concepts
from concept_eraser.edits.telling import advice, describe, remedies
from concept_eraser.edits.verdict import Finding
from concept_eraser.errors import EraserError
from concept_eraser.fitting.checking import Checked
from concept_eraser.reports.grid import parse_numbers
from concept_eraser.reports.report import check_report, kind_doubt

GONE = {"known": 2, "left": 0.02, "pictures": 12, "rest": 1, "disorder": 1, "neighbours": 1}
GONE |= {"drift": 0, "screened": 300, "opened": 0, "sloppy": 0, "sloppy_pictures": 4}


def test_a_verdict_counts_pictures_and_names_what_else_is_lost():
    assert describe("erased", GONE) == (
        "erased. It appeared in 0 of 12 test pictures. Everything else in them was still drawn. "
        "It left all 300 other prompts alone."
    )
    assert "in 1 of 4 test" in describe("weak", GONE | {"left": 0.08, "pictures": 4})
    assert "misspelled, it appeared in 2 of 4" in describe("weak", GONE | {"sloppy": 0.5})
    assert 'It also erases "Fia Rook".' in describe(
        "spills", GONE | {"neighbours": 0}, ["Fia Rook"]
    )


def test_a_long_report_opens_with_the_tally_and_then_only_what_is_wrong():
    figures = [GONE] * 4 + [{"known": 0}]
    report = check_report(
        [Checked(Concept((f"n{i}",)), None, Finding(f), 9) for i, f in enumerate(figures)]
    )
    assert [(s.title, s.tone) for s in report.sections] == [
        ("4 erased, 1 unknown.", "bad"),
        ("n4", "bad"),
    ]
    before, after = str(report).split("\n\nDetails\n\n")
    assert "rows" not in before and "9 denoiser rows" in after and "n0\n- Verdict: erased" in after


def test_advice_leaves_out_what_was_tried():
    typed = dict.fromkeys(["descriptions", "example_prompts", "replace_with"], "x")
    assert "descriptions" in advice("weak")
    assert advice("weak", ["strength 1.3: weak"], typed | {"effort": "thorough"}) == ""
    (protect, *_) = remedies(
        "spills", settings={"keep": "Bo Marsh"}, also_hit=["Bo Marsh", "Rook, Fia"]
    )
    assert (protect.label, protect.settings) == ("Protect Rook, Fia", {"keep": '"Rook, Fia"'})


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("Cats", "object"),
        ("red_bicycle", "object"),
        ("monet", "style"),
        ("dog art", "style"),
        ("nsfw", "explicit"),
        ("Ada Lune", None),
        ("Bill Cat", None),
        ("^_^", None),
    ],
)
def test_a_kind_is_suggested_only_where_the_name_tells(name, kind):
    assert likely_kind(Concept((name,))) == kind


def test_a_mixed_list_gets_no_button():
    assert kind_doubt(parse_concepts("cat, dog, Ada Lune"), "style").buttons
    assert not kind_doubt(parse_concepts("cat, Claude Monet"), "style").buttons
    assert kind_doubt(parse_concepts("cat"), "object") is None


def test_the_grid_reads_decimal_commas_or_asks():
    assert (
        parse_numbers("0,5; 1", "strengths", 9)
        == parse_numbers("0.5,1", "strengths", 9)
        == [0.5, 1]
    )
    assert parse_numbers("1,2,3", "strengths", 9) == [1, 2, 3]
    for unclear in ("0,5", "0,5 1", "0,5, 1,5"):
        with pytest.raises(EraserError, match="decimal marks"):
            parse_numbers(unclear, "strengths", 9)
