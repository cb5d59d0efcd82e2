"""How `paired` and `auto` spend their work, on tiny random models with scripted verdicts."""

from dataclasses import replace

import pytest
import torch
from comfy_extras.nodes_model_merging import ModelMergeSimple

from bench.harness.edits import apply_erasers
from bench.models.tiny.unets import shallow_model, tiny_clip, tiny_model
from concept_eraser.concepts import presets
from concept_eraser.concepts.settings import Settings
from concept_eraser.edits.gated.bank import Bank, BankMember
from concept_eraser.edits.notices import cautions
from concept_eraser.edits.verdict import Finding
from concept_eraser.errors import EraserError
from concept_eraser.files import shared
from concept_eraser.files.format import load
from concept_eraser.fitting import model_cache, names
from concept_eraser.fitting.check.checker import Checker
from concept_eraser.fitting.check.edited_model import EditedModel
from concept_eraser.fitting.checking import check_model
from concept_eraser.hosts.comfyui.host import ComfyHost
from concept_eraser.reports.report import write_report
from support.erasers import same
from support.files import select
from support.sampling import quick_fit, sample, with_lora

GOOD = {"known": 9.0, "left": 0.0, "rest": 1.0, "disorder": 1.0, "neighbours": 1.0, "drift": 0.0}
WEAK = GOOD | {"left": 0.5}


@pytest.fixture(autouse=True)
def _few_wordings(warm, short_pools, monkeypatch):
    """These erasers need not be good, and most of a tiny fit's time goes on encoding text."""
    monkeypatch.setattr(names, "shipped_pool", lambda name: presets.shipped_pool(name)[:30])


@pytest.fixture
def model():
    return shallow_model()


@pytest.fixture
def script(monkeypatch):
    """Give each concept its figures in turn, the last for ever, and list those checked."""

    def install(**figures):
        checked = []

        def check(self, concept, *_):
            checked.append(concept.name)
            turns = figures[concept.name]
            return Finding(turns[min(checked.count(concept.name), len(turns)) - 1])

        monkeypatch.setattr(Checker, "check", check)
        return checked

    return install


@pytest.fixture
def auto(model, clip, library):
    return lambda concepts, **more: quick_fit(
        **{"model": model, "clip": clip, "method": "auto"} | more,
        library=library,
        concepts=concepts,
    )


@pytest.mark.parametrize("family", ["sd2", "sdxl"])
def test_other_families_are_fitted_checked_and_edited(library, family):
    model, clip = tiny_model(family), tiny_clip(family)
    fit = quick_fit(model, clip, library, method="auto", settings={"steps": 1})
    erasers = select(library, f"ada-lune.{family}.safetensors", fit.erasers[0].architecture)
    assert erasers[0].provenance.verdict != "unchecked"
    assert same(erasers[0], fit.erasers[0])
    before, after = (
        sample(m, clip, "an image in the style of Ada Lune", size=(9, 12), steps=2)
        for m in (model, apply_erasers(model, erasers))
    )
    assert after.isfinite().all()
    assert not torch.equal(before, after)


def test_every_concept_gets_its_cheap_fit_before_any_gets_a_retry(auto, script, library):
    checked = script(a=[WEAK, GOOD], b=[GOOD], c=[{"known": 0.2}])
    fit = auto("a, b, c")
    assert checked == ["a", "b", "c", "a", "a"]
    stored = [load(path)[0].provenance for path in library.files().values()]
    assert [made.verdict for made in stored] == ["erased", "erased", "unknown"]
    assert "2 erased, 1 unknown" in write_report(fit)


def test_a_winner_that_fails_on_fresh_seeds_is_not_called_erased(auto, script):
    script(a=[WEAK, GOOD, GOOD | {"left": 0.2}, WEAK])
    fit = auto("a")
    made = fit.erasers[0].provenance
    assert (made.verdict, made.figures["left"], made.final) == ("weak", 0.2, True)
    assert made.tried[-1] == "gloce: weak"
    assert "What to try" in write_report(fit)
    assert "Checked as weak" in cautions(fit.erasers, made.checkpoint)[0]


def test_a_gloce_fit_that_fails_too_does_not_replace_the_name_gate(auto, script):
    script(a=[*[WEAK] * 6, GOOD | {"left": 0.2}])
    (eraser,) = auto("a").erasers
    assert eraser.provenance.tried[6:] == ("gloce: weak",)
    assert (eraser.method, eraser.provenance.figures["left"]) == ("paired", 0.5)


@pytest.mark.parametrize(("effort", "budget"), [("normal", 1000), ("thorough", 4000)])
def test_the_worst_case_stays_within_its_budget(auto, rows, monkeypatch, effort, budget):
    real, rounds = Checker.check, []

    def lucky_once(self, *arguments):
        """Every retry passes its first check and fails its second, with every gate open."""
        real(self, *arguments)
        rounds.append(self)
        return Finding(GOOD if len(rounds) > 1 and self is rounds[0] else WEAK)

    monkeypatch.setattr(
        "concept_eraser.fitting.check.presence.margins", lambda e: torch.ones(len(e)) * 9
    )
    monkeypatch.setattr(Bank, "edits_any_prompt", True)
    monkeypatch.setattr(Checker, "check", lucky_once)
    settings = {"steps": 0, "pictures": 0, "keep": "x, y, z", "effort": effort}
    fit = auto("a", settings=settings, size=(4, 4))
    made = fit.erasers[0].provenance
    assert len(made.tried) > 1
    assert budget / 2 < made.rows == sum(rows) - fit.shared_rows <= budget


def test_a_cancelled_retry_keeps_the_first_try_and_the_next_run_goes_on(auto, script, library):
    def cancel(text):
        if text.startswith("Retrying"):
            raise KeyboardInterrupt

    checked = script(a=[WEAK, GOOD], b=[GOOD])
    with pytest.raises(KeyboardInterrupt):
        auto("a, b", status=cancel)
    assert load(library.files()["a.sd15.safetensors"])[0].provenance.verdict == "weak"
    assert auto("a, b").erasers[0].provenance.verdict == "erased"
    assert not auto("a, b").fresh
    assert (checked, len(library.files())) == (["a", "b", "a", "a"], 2)


def test_only_an_erased_file_is_reused_with_other_loras(auto, script, model):
    script(a=[GOOD], b=[{"known": 0.2}])
    auto("a, b")
    nudged = auto("a, b", model=(lora := with_lora(model)))
    assert [outcome.eraser.concept.name for outcome in nudged.fresh] == ["b"]
    assert "with other LoRAs" in write_report(nudged)
    assert auto("a", model=lora, settings={"refit": True}).fresh
    assert not auto("a", model=lora, settings={"refit": True}).fresh
    assert auto("a", model=ModelMergeSimple().merge(model, shallow_model(1), 0.5)[0]).fresh


def test_list_members_are_never_neighbours_mappings_or_company(auto, monkeypatch):
    prompts, encode = [], ComfyHost.encode_all
    auto("north, south", kind="person", method="paired", settings={"fit_seed": 1})
    monkeypatch.setattr(ComfyHost, "encode_all", lambda h, p: (prompts.extend(p), encode(h, p))[1])
    fit = auto("north, south", kind="person", method="paired")
    for made in (eraser.provenance for eraser in fit.erasers):
        assert {*made.anchors, *made.mappings} <= {"east", "west", "up", "down"}
    assert any("north" in prompt for prompt in prompts)
    assert not any("north" in prompt and "south" in prompt for prompt in prompts)


def test_a_weakness_to_a_searchs_embeddings_alone_is_reported_and_not_retried(auto, script):
    checked = script(a=[GOOD | {"search": 0.5}], b=[GOOD | {"wordings": 0.5}, GOOD])
    assert [e.provenance.verdict for e in auto("a, b").erasers] == ["weak", "erased"]
    assert checked == ["a", "b", "b", "b"]


def test_explicit_opens_on_the_image_alone_and_stores_no_picture(
    auto, model, clip, library, monkeypatch
):
    monkeypatch.setattr(model_cache, "FOLDER", shared.FOLDER)
    short = replace(presets.PRESETS["explicit"], phrases=("nudity of man",))
    monkeypatch.setitem(presets.PRESETS, "explicit", short)
    monkeypatch.setattr(
        "concept_eraser.fitting.check.presence.margins", lambda e: torch.ones(len(e)) * 9
    )
    monkeypatch.setattr(Finding, "verdict", "erased")
    (eraser,) = auto("", kind="explicit", settings={"pool": "", "steps": 1}).erasers
    assert not eraser.text_gate.required

    def drift(threshold):
        """Other concepts must be drawn to be judged: no text gate tells which are hit."""
        cut = {"strict_threshold": torch.tensor(threshold), "threshold": torch.tensor(1e9)}
        layers = {name: edit._replace(**cut) for name, edit in eraser.layers.items()}
        edited = EditedModel(Bank([BankMember(replace(eraser, layers=layers))]))
        (checked,) = check_model(
            ComfyHost(model, clip), edited, library, settings=Settings(steps=1), size=(8, 8)
        )
        return checked.finding.figures["drift"]

    assert drift(1e9) == 0 < drift(-1e9)
    stored = [path.read_bytes() for path in (library.home / ".cache").iterdir()]
    assert any(b'"errors"' in data for data in stored)
    assert not any(b'"latents"' in data for data in stored)


def test_a_model_that_gives_nan_leaves_no_file(auto, model, library):
    with pytest.raises(EraserError, match="NaN"):
        auto("a", model=with_lora(model, strength=float("nan")))
    assert library.names() == []
