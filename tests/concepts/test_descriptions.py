"""Which concept each line of the setting `descriptions` belongs to."""

import pytest

from concept_eraser.concepts.descriptions import described
from concept_eraser.concepts.lists import parse_concepts
from concept_eraser.errors import EraserError

MONET, GOGH = BOTH = parse_concepts("Claude Monet, Vincent van Gogh | Vincent")


def test_a_lone_concept_needs_no_name():
    assert described(["Impression: Sunrise", "Monet: lilies"], [MONET]) == {
        MONET: ["Impression: Sunrise", "lilies"]
    }


@pytest.mark.parametrize("start", ["Vincent van Gogh:", "VINCENT :", "van gogh\t", '"Van Gogh": '])
def test_a_line_starts_with_any_name_however_it_is_typed(start):
    assert described([f"{start}Night: stars"], BOTH) == {GOGH: ["Night: stars"]}


@pytest.mark.parametrize(
    ("line", "cause"), [("Manet: lunch", "does not say which concept"), ("Monet: ..", "no words")]
)
def test_an_unclear_line_is_named(line, cause):
    with pytest.raises(EraserError, match=f"'{line}' .*{cause}"):
        described([line], BOTH)
