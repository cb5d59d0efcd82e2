"""GLoCE's formulas as properties. Each has a control that shows the test can fail."""

import math

import pytest
import torch

from concept_eraser.fitting.gloce import closed_form
from concept_eraser.fitting.gloce.statistics import Moments, accumulate, with_poolings

WIDTH = 24


def cloud(count=4000, offset=3.0):
    mixing = torch.randn(WIDTH, WIDTH, dtype=torch.float64) * torch.linspace(2, 0.2, WIDTH)[:, None]
    return torch.randn(count, WIDTH, dtype=torch.float64) @ mixing + offset * torch.randn(WIDTH)


def cross_covariance(a, b):
    return (a - a.mean(0)).T @ (b - b.mean(0)) / len(a)


def principal_axes(x, rank):
    return torch.linalg.svd(x - x.mean(0), full_matrices=False).Vh[:rank].T


def fitted_projection(target, mapping, r1, r2, eta):
    down, up, bias = closed_form.projection(
        closed_form.principal_subspace(Moments.of(target), r2),
        closed_form.principal_subspace(Moments.of(mapping), r1),
        eta,
    )
    return lambda x: bias + x @ down.T @ up


@pytest.mark.parametrize(
    ("r1", "r2", "eta"), [(1, 1, 1.0), (2, 16, 1.0), (2, 16, 5.0), (5, 3, 0.5)]
)
def test_proposition_1_leaves_nothing_of_the_targets_components(r1, r2, eta):
    target, mapping = cloud(), cloud()
    vt, vm = principal_axes(target, r2), principal_axes(mapping, r1)
    edited = fitted_projection(target, mapping, r1, r2, eta)(target)

    assert cross_covariance(edited, target @ vt).abs().max() < 1e-9
    assert torch.allclose(edited.mean(0), eta * mapping.mean(0))
    unconstrained = eta * (mapping.mean(0) + (target - target.mean(0)) @ vm @ vm.T)
    assert cross_covariance(unconstrained, target @ vt).abs().max() > 0.1


def test_proposition_1_is_the_least_change_that_does_so():
    target, mapping = cloud(), cloud()
    vt, vm = principal_axes(target, 4), principal_axes(mapping, 2)
    centred = target - target.mean(0)
    wanted = mapping.mean(0) + centred @ vm @ vm.T
    edited = fitted_projection(target, mapping, 2, 4, 1.0)(target)

    for _ in range(20):
        step = (torch.eye(WIDTH) - vt @ vt.T) @ torch.randn(WIDTH, WIDTH).double() * 1e-3
        rival = edited + centred @ step
        assert cross_covariance(rival, target @ vt).abs().max() < 1e-9
        assert (rival - wanted).square().mean() > (edited - wanted).square().mean()


def test_the_gate_spans_the_targets_second_moment_about_the_surrogate():
    target, surrogate = cloud(), cloud()
    gate = closed_form.gate_subspace(Moments.of(target), surrogate.mean(0), 2)

    expected = torch.linalg.svd(target - surrogate.mean(0), full_matrices=False).Vh[:2]
    assert torch.allclose(gate.axes.T @ gate.axes, expected.T @ expected, atol=1e-9)
    centred_only = principal_axes(target, 2)
    assert not torch.allclose(gate.axes.T @ gate.axes, centred_only @ centred_only.T, atol=0.01)
    assert closed_form.score(surrogate.mean(0), gate) == 0
    assert closed_form.score(gate.mean + 3 * gate.axes[1], gate) == pytest.approx(1)


def test_threshold_and_slope():
    peaks = Moments.of(torch.tensor([[0.2], [0.4]]))
    assert closed_form.threshold(peaks, 2.5) == pytest.approx(0.3 + 2.5 * 0.1)
    assert 1 / (1 + math.exp(-closed_form.slope(2.5) * 0.0025)) == pytest.approx(0.99)


def streamed(batches):
    moments = {}
    for batch in batches:
        accumulate(moments, "layer", Moments.of(batch))
    return moments["layer"]


@pytest.mark.parametrize("sizes", [[600], [1, 599], [7] * 80 + [40], [300, 1, 1, 298]])
def test_streamed_statistics_equal_batch_statistics(sizes):
    drifting = cloud(600) + torch.linspace(0, 9, 600)[:, None]
    moments = streamed(drifting.split(sizes))

    assert moments.count == 600
    assert torch.allclose(moments.mean, drifting.mean(0))
    assert torch.allclose(moments.covariance, drifting.T.cov(correction=0))
    if len(sizes) > 1:
        within_batches = sum(Moments.of(batch).scatter for batch in drifting.split(sizes)) / 600
        assert not torch.allclose(within_batches, moments.covariance, atol=1e-3)


def test_fp32_streaming_survives_a_large_common_mean():
    x = (cloud(offset=0) + 5000).float()
    exact = x.double().T.cov(correction=0)
    assert (streamed(x.split(100)).covariance - exact).abs().max() < 0.01
    sums_of_squares = x.T @ x / len(x) - x.mean(0).outer(x.mean(0))
    assert (sums_of_squares - exact).abs().max() > 1


def test_accumulating_leaves_the_batch_as_it_was():
    first = Moments.of(cloud())
    before, merged = first.scatter.clone(), {}
    accumulate(merged, "layer", first)
    accumulate(merged, "layer", Moments.of(cloud()))
    assert torch.equal(first.scatter, before)


def test_poolings_follow_the_token_grid():
    rows = torch.arange(4.0).repeat_interleave(6).view(1, 24, 1)  # 4 x 6, each token its row number
    assert with_poolings(rows, (4, 6))[24:].flatten().tolist() == [0.5] * 3 + [2.5] * 3 + [1.5]
    assert len(with_poolings(torch.zeros(2, 32 * 32, 1), (32, 32))) == 2 * (1024 + 256 + 64 + 16)
