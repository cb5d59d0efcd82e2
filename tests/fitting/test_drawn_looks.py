"""Which look a fit gives. tests/end_to_end/test_looking.py has a whole default fit."""

import pytest

from bench.harness.lab import SIZE, Lab
from bench.harness.looker import LabCodec
from concept_eraser.concepts.lists import Concept
from concept_eraser.concepts.settings import Settings
from concept_eraser.edits.gated.eraser import Eraser
from concept_eraser.files.lookouts import lookout_for
from concept_eraser.files.sieves import load_sieve
from concept_eraser.fitting.context import FitContext
from concept_eraser.fitting.driver import fit_erasers
from concept_eraser.fitting.looking import LookMaker
from support import earlier_fits

pytestmark = pytest.mark.usefixtures("sighted", "warm")


@pytest.fixture(scope="module")
def lab(demo):
    return Lab(demo)


def look_of(lab, library, one):
    how = one.kind, Settings(), SIZE
    context = FitContext(lab.host, library, [one.concept], *how, codec=LabCodec(lab))
    return LookMaker(context).with_look(one).look


def test_a_sieve_gets_one_and_a_name_that_the_model_does_not_know_proves_nothing(lab, library):
    look = look_of(
        lab, library, load_sieve(earlier_fits.FOLDER / "ada-lune.sieve.demo.safetensors")
    )
    assert look.source == "drawn" and look.proven
    unknown = Eraser(Concept(("Quillon Vash",)), "style", "paired", lab.host.architecture, {})
    look = look_of(lab, library, unknown)
    assert look.source == "name" and look.tested and not look.proven


def test_a_reused_file_gets_a_look_and_is_left_as_it_is(lab, library):
    def fit(codec):
        settings = Settings(pictures=1)
        return fit_erasers(
            lab.host, library, "Cy Verlo", "style", "paired", settings, SIZE, codec=codec
        )

    first = fit(None)
    assert first.erasers[0].look.tested == 0 and "No VAE was found" in first.warnings[0]
    before = {path: path.read_bytes() for path in library.files().values()}
    again = fit(LabCodec(lab))
    assert not again.fresh and again.erasers[0].look.proven
    assert before == {path: path.read_bytes() for path in library.files().values()}
    assert lookout_for(first.erasers, library.home, [library.home]).proven == {"Cy Verlo"}
    assert not lookout_for(first.erasers, library.home).proven  # As house rules ask for it.
