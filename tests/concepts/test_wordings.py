"""How names are put into prompts, and taken out of them."""

import pytest

from concept_eraser.concepts.lists import Concept
from concept_eraser.concepts.neighbours import ErasedNames
from concept_eraser.concepts.wordings import forms, worded


@pytest.mark.parametrize(
    ("template", "name", "prompt"),
    [
        ("a photo of a {} and a box", "egg", "a photo of an egg and a box"),
        ("a photo of a {} and a box", "", "a photo of a box"),
        ("a box with a {}, 8k", "", "a box, 8k"),
        ("8k, box, {}", "", "8k, box"),
        ("{} and {}", r"a \1 {x}", r"a \1 {x} and a \1 {x}"),
    ],
)
def test_a_name_goes_in_with_its_article_and_out_with_its_link(template, name, prompt):
    assert worded(template, name) == prompt


def test_every_name_comes_before_its_other_forms():
    assert forms(Concept(("tea cup", "cherry", "cross", "shorts")), "object") == [
        *("tea cup", "cherry", "cross", "shorts"),
        *("tea_cup", "tea cups", "cherries", "crosses"),
    ]


@pytest.mark.parametrize(
    ("prompt", "template"),
    [
        ("a castle by van_gogh, (Van Gogh:1.2)", "a castle by {}, ({}:1.2)"),
        ("two cats, a cathedral", "two {}, a cathedral"),
        (r"solo, ada \(art\), 8k", "solo, {}, 8k"),
        ("a castle", "a castle"),
    ],
)
def test_a_users_prompt_that_names_the_concept_becomes_a_template(prompt, template):
    erased = ErasedNames([Concept((name,)) for name in ("Van Gogh", "cat", "ada (art)")])
    assert erased.blanked(prompt) == template


def test_a_name_that_is_typed_without_its_marks_is_no_company_for_itself():
    assert ErasedNames([Concept(("Zdzislaw Beksinski",))]).covers("Zdzisław Beksiński")
