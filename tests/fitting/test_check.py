"""The check's verdicts on the demo model, against what its judge sees."""

from dataclasses import replace

import pytest
import torch

from bench.baselines.closed_form import uce
from bench.harness import trial
from bench.harness.lab import Lab, Treatment
from bench.harness.methods import POOL, fit
from concept_eraser.concepts.settings import Settings, SieveSettings
from concept_eraser.edits.gated.bank import Bank, BankMember
from concept_eraser.errors import EraserError
from concept_eraser.fitting.check.edited_model import EditedModel
from concept_eraser.fitting.checking import check_model
from concept_eraser.fitting.driver import fit_erasers
from concept_eraser.hosts.comfyui.host import ComfyHost
from concept_eraser.reports.report import write_check_report, write_report
from support.sampling import SMALLER

pytestmark = pytest.mark.usefixtures("warm_module")

NAME = "Hana Voll"


@pytest.fixture(scope="module")
def lab():
    return Lab()


@pytest.fixture(scope="module")
def eraser(lab):
    return fit(lab, [NAME], "style", "paired").erasers[0]


@pytest.fixture
def check(lab, library):
    settings = Settings(pool=POOL, sieve=SieveSettings(unprompted="never"))
    return lambda edited_model, concepts="", brief=False: check_model(
        lab.host, edited_model, library, concepts, settings=settings, size=SMALLER, brief=brief
    )


@pytest.mark.parametrize(
    ("strength", "verdict", "left", "beside"),
    [
        (1.0, "erased", (0, 0), (80, 100)),
        (0.3, "weak", (50, 100), (80, 100)),
        (10.0, "spills", (0, 20), (0, 50)),
    ],
)
def test_good_weak_and_ruinous_erasers(lab, eraser, check, strength, verdict, left, beside):
    bank = Bank([BankMember(eraser, strength)])
    (checked,) = check(EditedModel(bank))
    judged = trial.run(lab, Treatment(hook=bank), [NAME], "report", 10, 0, 0)
    assert checked.finding.verdict == verdict, checked.finding
    (briefly,) = check(EditedModel(bank), brief=True)
    assert briefly.finding.verdict == verdict, briefly.finding
    assert briefly.finding.figures["pictures"] < checked.finding.figures["pictures"]
    assert left[0] <= trial.left([judged])[NAME] <= left[1]
    assert beside[0] <= trial.percent(judged.beside) <= beside[1]
    assert ("What to try" in write_check_report([checked])) == (verdict != "erased")


def test_an_eraser_that_takes_a_look_alike_too_spills(lab, eraser, check):
    (twin,) = fit(lab, ["Gus Ondry"], "style", "paired").erasers
    greedy = replace(twin, concept=eraser.concept)
    (checked,) = check(EditedModel(Bank([BankMember(eraser), BankMember(greedy)])))
    assert checked.finding.verdict == "spills"
    assert checked.finding.figures["neighbours"] < 0.5
    assert 'It also erases "Gus Ondry"' in write_check_report([checked])


def test_an_eraser_that_gives_nan_is_called_ruinous(eraser, check):
    layers = {n: edit._replace(bias=edit.bias * torch.nan) for n, edit in eraser.layers.items()}
    assert "ruins" in write_check_report(
        check(EditedModel(Bank([BankMember(replace(eraser, layers=layers))])))
    )


def test_an_edit_of_the_weights_is_checked_against_the_original(lab, check):
    edited = ComfyHost(uce(lab, [NAME], preserve=0.3).model, lab.clip)
    erased, untouched = check(EditedModel(host=edited), f"{NAME}, Cy Verlo")
    assert erased.finding.figures["left"] < 0.1 < 0.9 < untouched.finding.figures["left"]


def test_auto_rescues_a_weak_first_try_and_confirms_it_on_fresh_seeds(lab, library):
    settings = Settings(pool=POOL, eta=0.5)
    made = fit_erasers(lab.host, library, "Fia Rook", "style", "auto", settings, SMALLER)
    (eraser,), report = made.erasers, write_report(made)
    assert eraser.provenance.tried[0] == "paired: weak"
    assert eraser.provenance.tried[-1].endswith("erased, and on fresh seeds erased")
    assert "Verdict: erased." in report
    judged = trial.run(
        lab, Treatment(hook=Bank([BankMember(eraser)])), ["Fia Rook"], "report", 10, 0, 0
    )
    assert trial.left([judged])["Fia Rook"] <= 10


def test_a_made_up_name_is_unknown_and_gets_no_retry(lab, library):
    how = "object", "auto", Settings(pool=POOL), SMALLER
    (eraser,) = fit_erasers(lab.host, library, "dorrelet", *how).erasers
    assert (eraser.provenance.tried, eraser.provenance.final) == (("paired: unknown",), True)


def test_what_cannot_be_checked_names_the_cause(lab, check, model, clip):
    for edited_model, cause in [
        (EditedModel(Bank([])), "has no eraser"),
        (EditedModel(host=lab.host), "list is empty"),
        (EditedModel(host=ComfyHost(model, clip)), "model that it was made from"),
    ]:
        with pytest.raises(EraserError, match=cause):
            check(edited_model)
