"""The fused bank against a plain loop over the paper's formulas, and what it may cost."""

import random
from dataclasses import replace
from typing import NamedTuple

import pytest
import torch

from concept_eraser.edits.gated import bank as bank_module
from concept_eraser.edits.gated.bank import Bank, BankMember
from concept_eraser.edits.gated.subspace.edit import SubspaceEdit
from concept_eraser.errors import EraserError
from concept_eraser.fitting.gloce.closed_form import Subspace, projection
from concept_eraser.models.families import Architecture
from support.erasers import SMALL, open_eraser, orthonormal, random_eraser, site
from support.operations import Operations

WIDTH = SMALL.layers["first"]


class Paper(NamedTuple):
    """One concept in the paper's own terms."""

    vm: torch.Tensor
    vt: torch.Tensor
    v: torch.Tensor
    mu_map: torch.Tensor
    mu_tar: torch.Tensor
    beta: torch.Tensor
    gamma: float
    alpha: float
    eta: float
    strength: float

    def applied(self, name):
        target, mapping = Subspace(self.mu_tar, self.vt.T), Subspace(self.mu_map, self.vm.T)
        gamma, alpha = torch.tensor([self.gamma, self.alpha], dtype=torch.float64)
        edit = SubspaceEdit(
            self.v.T, self.beta, gamma, alpha, *projection(target, mapping, self.eta)
        )
        return BankMember(replace(random_eraser(name), layers={"first": edit}), self.strength)


def paper_concepts(rng, count, shared_surrogate):
    def basis(most):
        return orthonormal(rng.randint(1, most), WIDTH).T.double()

    def vector():
        return torch.randn(WIDTH).double() * 0.3

    beta = vector()
    return [
        Paper(
            *(basis(3), basis(8), basis(3), vector(), vector()),
            beta if shared_surrogate else vector(),
            *(rng.uniform(0.1, 0.5), rng.choice([20, 1838, 3063]), rng.choice([1, 5])),
            rng.uniform(0.3, 2),
        )
        for _ in range(count)
    ]


def plain_loop(x, concepts, pick=max):
    edited = []
    for token in x.double().flatten(0, 1):

        def logit(c, token=token):
            score = (c.v.T @ (token - c.beta)).square().sum() / (token - c.beta).square().sum()
            return c.alpha * (score - c.gamma)

        c = pick(concepts, key=logit)
        s, centred = torch.sigmoid(logit(c)), token - c.mu_tar
        f = c.eta * (c.mu_map + c.vm @ c.vm.T @ (centred - c.vt @ c.vt.T @ centred))
        edited.append(token + c.strength * ((1 - s) * token + s * f - token))
    return torch.stack(edited).view_as(x)


def bank_of(concepts):
    return Bank(concept.applied(f"concept {i}") for i, concept in enumerate(concepts))


@pytest.mark.parametrize("shared_surrogate", [True, False])
@pytest.mark.parametrize("count", [1, 2, 9])
def test_the_bank_equals_a_plain_fp64_loop_for_mixed_ranks(count, shared_surrogate):
    concepts = paper_concepts(random.Random(count), count, shared_surrogate)
    x = torch.randn(2, 100, WIDTH)
    expected = plain_loop(x, concepts)

    assert torch.allclose(bank_of(concepts)(x.double(), site()), expected, atol=1e-5)
    assert torch.allclose(bank_of(concepts)(x, site()).double(), expected, atol=5e-3)
    control = plain_loop(x, concepts, pick=min) if count > 1 else x.double()
    assert not torch.allclose(control, expected, atol=0.1)


def test_a_large_common_mean_does_not_upset_the_gates():
    concepts = paper_concepts(random.Random(0), 5, shared_surrogate=False)
    far = [c._replace(beta=c.beta + 300, mu_tar=c.mu_tar + 300, eta=1) for c in concepts]
    far = [c._replace(mu_map=c.mu_map + 300) for c in far]
    x = torch.randn(1, 200, WIDTH) + 300
    assert torch.allclose(bank_of(far)(x, site()).double(), plain_loop(x, far), atol=0.02)


def test_saturated_gates_are_still_ranked():
    weaker = random_eraser("a", edit={"threshold": -1, "slope": 2000})
    stronger = random_eraser("b", edit={"threshold": -3, "slope": 2000})
    x = torch.randn(1, 50, WIDTH)
    both = Bank(map(BankMember, [weaker, stronger]))(x, site())
    assert torch.allclose(both, Bank([BankMember(stronger)])(x, site()), atol=1e-5)


def test_order_and_repeats_make_no_difference():
    applied = [BankMember(random_eraser(f"c{i}", start=5.0 + i % 2), 0.5 + i) for i in range(6)]
    tie = BankMember(replace(applied[0].eraser, concept=random_eraser("twin").concept), 3.0)
    x = torch.randn(2, 80, WIDTH)
    expected = Bank([*applied, tie])(x, site())
    for seed in range(5):
        shuffled = random.Random(seed).sample([*applied, tie, applied[3]._replace(strength=0.1)], 8)
        assert torch.equal(Bank(shuffled)(x, site()), expected)


def test_an_eraser_at_strength_0_or_outside_its_window_does_not_compete():
    acting, x = BankMember(random_eraser("acting")), torch.randn(1, 50, WIDTH)
    alone = Bank([acting])(x, site())
    late = BankMember(open_eraser(SMALL, "late", start=5.1))

    assert torch.equal(Bank([acting, late._replace(strength=0)])(x, site()), alone)
    assert torch.allclose(Bank([acting, late])(x, site(level=5.2)), alone, atol=1e-5)
    assert not torch.allclose(Bank([acting, late])(x, site(level=5.1)), alone, atol=0.1)
    assert Bank([late])(x, site(level=5.2)) is x


@pytest.mark.parametrize("strength", [-0.1, float("nan"), float("inf")])
def test_a_meaningless_strength_is_refused(strength):
    with pytest.raises(EraserError, match="strength"):
        Bank([BankMember(random_eraser(), strength)])


@pytest.mark.parametrize("edit_negative", [False, True])
def test_negative_rows_are_left_alone_unless_asked(edit_negative):
    x = torch.randn(6, 10, WIDTH)
    before = x.clone()
    bank = Bank([BankMember(open_eraser(SMALL, edit_negative=edit_negative))])
    changed = (bank(x, site(conditional=(False, True, False))) != x).flatten(1).any(1).tolist()
    assert changed == [edit_negative] * 2 + [True] * 2 + [edit_negative] * 2
    assert torch.equal(x, before)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_a_shut_gate_changes_no_bit(dtype):
    x = torch.randn(2, 50, WIDTH).to(dtype)
    shut = random_eraser(edit={"threshold": 1.1, "slope": 1838})
    assert torch.equal(Bank([BankMember(shut, 3.0)])(x, site()), x)


def test_a_token_at_an_origin_stays_finite_and_unedited():
    erasers = [random_eraser(name, edit={"threshold": 0.999, "slope": 1e5}) for name in "ab"]
    x = torch.stack([eraser.layers["first"].origin for eraser in erasers])[None]
    assert torch.equal(Bank(map(BankMember, erasers))(x, site()), x)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_gates_decide_as_in_fp32_under_half_precision_and_autocast(dtype):
    bank = Bank(BankMember(random_eraser(name, edit={"slope": 1838})) for name in "abc")
    x, seen = (torch.randn(2, 500, WIDTH) * 200).to(dtype), []
    expected = bank(x.float(), site(), lambda *call: seen.append(call[2]))
    with torch.autocast("cpu", torch.bfloat16):
        edited = bank(x, site(), lambda *call: seen.append(call[2]))

    assert edited.dtype == dtype
    assert torch.equal(edited, expected.to(dtype))
    assert all(map(torch.equal, *((gates.value, gates.winner) for gates in seen)))
    assert 0.1 < seen[0].value.mean() < 0.9


def operations_of(count, x):
    wide = Architecture("sd15", 64, {"first": x.shape[-1]})
    bank = Bank(BankMember(random_eraser(f"c{i}", wide)) for i in range(count))
    bank(x, site())
    with Operations() as operations:
        edited = bank(x, site())
    return operations, edited


def test_work_per_layer_does_not_grow_with_concepts():
    x = torch.randn(1, 50, 64)
    few, many = operations_of(2, x)[0], operations_of(200, x)[0]
    assert few.names == many.names
    assert many.largest < 50 * 200 * 64 / 20


def test_another_device_gets_its_tensors_once_and_is_never_read_back():
    # A tensor on the meta device has no values, so any read-back raises.
    operations, edited = operations_of(5, torch.empty(2, 50, 64, device="meta"))
    assert edited.device.type == "meta"
    assert not [name for name in operations.names if "copy" in name]


def test_one_bank_serves_several_devices_and_dtypes_in_turn():
    bank, x = Bank([BankMember(random_eraser())]), torch.randn(1, 9, WIDTH)
    first = bank(x, site())
    for other in (x.to("meta"), x.half(), x.to("meta", torch.bfloat16)):
        edited = bank(other, site())
        assert (edited.device, edited.dtype) == (other.device, other.dtype)
    assert torch.equal(bank(x, site()), first)


def test_very_large_inputs_are_edited_in_bounded_memory_to_the_same_result(monkeypatch):
    bank = Bank(BankMember(random_eraser(f"c{i}")) for i in range(60))
    x, results, largest = torch.randn(2, 500, WIDTH), [], []
    for most in (10**9, 6000):
        monkeypatch.setattr(bank_module, "_MAX_SCORES", most)
        with Operations() as operations:
            results.append(bank(x, site()))
        largest.append(operations.largest)
    assert torch.allclose(*results, atol=1e-4)
    assert largest[1] <= x.numel() < largest[0] / 4
