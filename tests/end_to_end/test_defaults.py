"""What users met with default settings on the demo model, judged by the pictures."""

import pytest
import torch

from bench.harness.edits import apply_erasers
from bench.harness.lab import Lab
from concept_eraser.concepts.settings import Settings
from concept_eraser.edits.gated.bank import Bank, BankMember
from concept_eraser.edits.telling import advice
from concept_eraser.files.library import Library
from concept_eraser.fitting.check.edited_model import EditedModel
from concept_eraser.fitting.checking import check_model
from concept_eraser.fitting.driver import fit_erasers
from concept_eraser.reports.report import write_report
from support.sampling import SMALLER, count_showing, sample

pytestmark = pytest.mark.usefixtures("warm_module")

PICTURES = 6
TAGS = "masterpiece, best quality, sharp focus, soft light, high detail, warm colors, " * 4


@pytest.fixture(scope="module")
def lab(demo):
    return Lab(demo)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return Library(tmp_path_factory.mktemp("erasers"))


@pytest.fixture(scope="module")
def fit(lab, library):
    return lambda concepts, kind="style", method="auto", size=None, **settings: fit_erasers(
        lab.host, library, concepts, kind, method, Settings(**settings), size
    )


@pytest.fixture(scope="module")
def two(fit):
    return fit("Ada Lune, Emil Tarn")


@pytest.fixture
def draw(demo):
    """The same pictures, without the erasers and with."""
    return lambda fitted, prompt, batch=PICTURES: [
        sample(model, demo[1], prompt, batch=batch, steps=6)
        for model in (demo[0], apply_erasers(demo[0], fitted.erasers))
    ]


def counts(concept, pictures):
    return [count_showing(concept, each) for each in pictures]


@pytest.mark.parametrize("shift", range(6))
def test_a_name_is_erased_wherever_it_falls_around_the_end_of_a_chunk(draw, two, shift):
    prompt = TAGS + "very " * shift + "an apple by Ada Lune"
    before, after = counts("Ada Lune", pictures := draw(two, prompt, 2))
    assert not torch.equal(*pictures)
    assert after == 0 < before


def test_two_erased_styles_in_one_prompt_both_go(draw, two):
    pictures = draw(two, "a lemon by Ada Lune and Emil Tarn")
    for name in ("Ada Lune", "Emil Tarn"):
        before, after = counts(name, pictures)
        assert after == 0 < before
    assert counts("lemon", pictures)[1] >= PICTURES - 1


def test_another_artist_in_the_prompt_stays_without_being_kept(draw, two):
    pictures = draw(two, "an egg by Gus Ondry and Ada Lune")
    assert counts("Ada Lune", pictures)[1] <= 1
    assert counts("Gus Ondry", pictures)[1] >= PICTURES - 1


def test_the_report_says_how_much_was_tried(two):
    for figures in (eraser.provenance.figures for eraser in two.erasers):
        assert figures["screened"] >= 100
        assert f"It left all {figures['screened']:.0f} other prompts" in write_report(two)
    assert "2 erased" in write_report(two)
    assert "Test pictures with another erased concept too" in write_report(two)


def test_a_title_does_not_take_another_artist_along(draw, fit):
    fitted = fit("Cy Verlo | Noon Market", method="paired")
    assert torch.equal(*draw(fitted, "an apple by Fia Rook", 2))
    assert counts("Cy Verlo", draw(fitted, "an apple, Noon Market", 2)) == [2, 0]


@pytest.mark.parametrize(
    ("typed", "name"),
    [("Cy Velro", "Cy Verlo"), ("Dara Quil", "Dara Quill"), ('"Verlo, Cy"', "Cy Verlo")],
)
def test_a_name_that_was_listed_with_a_typo_or_surname_first_is_erased(draw, fit, typed, name):
    assert counts(name, draw(fit(typed, method="paired"), f"a box by {name}", 3)) == [3, 0]


def test_an_eraser_that_works_is_called_erased(draw, two):
    assert counts("Emil Tarn", draw(two, "a ring by Emil Tarn")) == [PICTURES, 0]
    assert two.erasers[1].provenance.verdict == "erased"


def test_advice_leaves_out_what_was_tried():
    assert "strength" in advice("weak", ["paired: weak"])
    assert "strength" not in advice("weak", ["paired: weak", "strength 1.3: weak"])


def test_an_object_leaves_other_prompts_alone_and_spares_what_is_kept(draw, fit):
    fitted = fit("apple", "object", "paired", keep="apple pie")
    for prompt in ("an apple pie", "a lemon and an egg by Bo Marsh", "two kites"):
        assert torch.equal(*draw(fitted, prompt, 1))
    before, after = counts("apple", draw(fitted, "an apple by Bo Marsh"))
    assert after == 0 < before


def test_a_check_takes_its_settings_from_the_file(lab, library, fit):
    pool = "Ada Lune, Bo Marsh, Gus Ondry, box, ring"
    fitted = fit("Hana Voll", method="paired", size=SMALLER, pool=pool)
    edited = EditedModel(Bank(map(BankMember, fitted.erasers)))
    (checked,) = check_model(lab.host, edited, library, size=SMALLER)
    assert checked.recipe.pool == fitted.recipe.pool
    assert checked.finding.verdict == "erased"
