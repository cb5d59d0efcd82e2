"""The meaning gate's reader and its file, on made-up numbers."""

from dataclasses import replace

import pytest
import torch

from concept_eraser.edits.gated.bank import Bank, BankMember
from concept_eraser.edits.gated.meaning.gate import ResponseProbe
from concept_eraser.edits.gated.paired import PairedEdit
from concept_eraser.errors import EraserError
from concept_eraser.files.format import encode, load
from concept_eraser.models.families import Architecture
from concept_eraser.models.protocol import POOLED
from support.erasers import SMALL, random_meant, random_named, random_paired, same, site

FLUX = Architecture("flux", 64, SMALL.layers)


def text(response=0.0, summary=0.0):
    tokens = 0.01 * torch.randn(77, 64)
    tokens[:, 0], tokens[:, 2] = response, 1.0
    tokens[-1, 1] = summary
    return tokens


def readings(eraser, tokens, prompt="a box"):
    return [own.by for own in Bank([BankMember(eraser)]).readings(tokens, prompt).values()]


@pytest.mark.parametrize(
    ("response", "summary", "prompt", "opens"),
    [
        (0.7, 0, "a box", True),
        (0.5, 0, "a box", False),
        (0.5, 0, None, True),
        (0.5, 0, "a box, embedding:mine", True),
        (0.5, 0, "a <mine> box", True),
        (0.2, 0, None, False),
        (0, 9, "a box", True),
        (0, 9, "a think tank", False),
    ],
)
def test_it_opens_by_the_heads_and_by_a_summary_that_no_near_name_misleads(
    response, summary, prompt, opens
):
    assert readings(random_meant(), text(response, summary), prompt) == ["meaning"] * opens


def test_a_wording_opens_it_as_whole_words_and_what_is_kept_shuts_only_the_probes():
    eraser = random_meant(wordings=("long tide",), excused=("egg",))
    assert readings(eraser, text(), "The (Long_Tide:1.2), 4k") == ["wording"]
    assert readings(eraser, text(), "along tides") == []
    assert readings(eraser, text(0.9), "an egg") == []
    assert readings(eraser, text(0.9), "an egg and a thing") == ["name"]


def test_many_gates_are_read_as_each_is_alone():
    def scrambled(number):
        eraser = random_meant(f"thing {number}")
        keys = torch.randn(4, 64, generator=torch.Generator().manual_seed(number % 2)).half()
        heads = eraser.text_gate.heads._replace(keys=keys, values=torch.randn(4, 64).half())
        return replace(eraser, text_gate=eraser.text_gate._replace(heads=heads, summary=None))

    erasers, tokens = list(map(scrambled, range(12))), torch.randn(77, 64) / 4
    alone = [e for e in erasers if e.text_gate.heads.score(tokens) > e.text_gate.heads.cut]
    assert 0 < len(alone) < len(erasers)
    assert set(Bank(map(BankMember, erasers)).evoked(tokens, "a box")) == set(alone)


def responding(name="thing"):
    features = sum(FLUX.layers.values())
    parts = torch.eye(features)[0], torch.zeros(features), torch.ones(features), torch.tensor(0.5)
    return random_meant(name, FLUX, response=ResponseProbe(*parts))


@pytest.mark.parametrize("response", [0.0, 0.9])
def test_a_transformers_first_step_decides_for_the_steps_after_it(response):
    bank, prompt = Bank([BankMember(responding())]), text()[None]

    def edited(level):
        passed = [(torch.zeros(1, 3, width), name) for name, width in FLUX.layers.items()]
        passed[0][0][..., 0] = response if level > 10 else 0
        return any(bank(x, site(name, level, text=prompt)) is not x for x, name in passed)

    for _ in range(2):  # The same seed gives the same picture again.
        assert list(map(edited, (50.0, 3.0, 1.0))) == [False, *[bool(response)] * 2]


def with_pooled(eraser, width=5):
    edit = PairedEdit.idle(width)._replace(threshold=torch.tensor(-20.0), bias=torch.ones(width))
    edit = edit._replace(down=edit.down.repeat(3, 1), up=edit.up.repeat(3, 1))
    return replace(eraser, layers={**eraser.layers, POOLED: edit})


def test_the_pooled_vector_is_edited_by_the_open_erasers_that_have_an_edit_for_it():
    erasers = [with_pooled(responding("one")), responding("two"), with_pooled(responding("shut"))]
    prompt = text()
    for place, eraser in enumerate(erasers[:2]):
        prompt[place] = 9 * eraser.text_gate.name.directions[0]
    bank, where = Bank(map(BankMember, erasers)), site(POOLED, text=prompt[None])
    assert torch.allclose(bank(torch.zeros(1, 1, 5), where), torch.ones(5))
    with pytest.raises(EraserError, match="pooled vector has 5 numbers, but this one's has 6"):
        bank = Bank(map(BankMember, erasers))
        bank(torch.zeros(1, 1, 6), where)


@pytest.mark.parametrize("model", [SMALL, FLUX])
def test_a_bundle_of_every_gate_comes_back_whole(model, tmp_path):
    erasers = [random_named("a", model), random_meant("b", model, wordings=("x y",))]
    erasers += [random_paired("c", model), random_meant("d", model, summary=None, excused=("z",))]
    erasers += [with_pooled(responding("e")), responding("f")] * (model is FLUX)
    (path := tmp_path / "all.safetensors").write_bytes(encode(erasers))
    assert all(same(*pair) for pair in zip(load(path), erasers, strict=True))


@pytest.mark.parametrize(
    ("eraser", "cause"),
    [
        (lambda: random_meant(wordings=(" ",)), "'wordings'"),
        (lambda: random_meant(response=responding().text_gate.response), "'probes'"),
        (lambda: random_meant(summary=random_meant().text_gate.summary._replace(
            cut=torch.tensor(torch.nan))), "meaning.summary.cut has NaN"),
    ],
)  # fmt: skip
def test_a_gate_that_makes_no_sense_is_refused(eraser, cause):
    """Saving reads the file back as loading does."""
    with pytest.raises(EraserError, match=cause):
        encode([eraser()])
