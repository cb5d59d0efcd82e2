"""The device itself. The other tests prove nothing unless it is as strict as a GPU."""

import pytest
import torch
from torch.autograd import forward_ad

from concept_eraser.models.memory import out_of_memory
from support.device import watching


@pytest.fixture(params=[False, True], ids=["normal", "inference mode"])
def x(request, device):
    with torch.inference_mode(request.param):
        yield torch.arange(6.0, device=device).view(2, 3)


def test_it_refuses_mixed_devices(x):
    home = torch.ones(2, 3)
    for mixed in (
        lambda: x + home,
        lambda: home @ x.T,
        lambda: torch.cat([x, home]),
        lambda: torch.stack([x.sum(), home.sum()]),
        lambda: home.sum().add_(x.sum()),
        lambda: home[x.argmax(0)],
        lambda: x.index_select(0, torch.tensor([0])),
        lambda: x.index_put([torch.tensor([0, 1])], home),
    ):
        with pytest.raises(RuntimeError, match="same device"):
            mixed()
    assert (x * torch.tensor(2.0))[torch.tensor([1])].tolist() == [[6, 8, 10]]


def test_it_refuses_cpu_generators_float64_and_numpy(x):
    with pytest.raises(RuntimeError, match="generator"):
        torch.randn(2, device=x.device, generator=torch.Generator())
    for wide in (x.double, lambda: torch.ones(2).double().to(x.device)):
        with pytest.raises(TypeError, match="float64"):
            wide()
    with pytest.raises(TypeError, match="numpy"):
        x.numpy()
    assert x.cpu().double().numpy().sum() == 15


def test_it_counts_read_backs(x):
    with watching() as usage:
        (x @ x.T + torch.tensor([1.0, 2.0], device=x.device)).half()[x.argmax(0)]
    assert usage.operations and not usage.read_backs
    for read in (
        x.cpu,
        x.tolist,
        x.nonzero,
        lambda: float(x.max()),
        lambda: bool(x.any()),
        lambda: x.equal(x),
        lambda: x[x > 1],
        lambda: torch.empty(2, 3).copy_(x),
    ):
        with watching() as usage:
            read()
        assert usage.read_backs == 1


def test_it_runs_out_of_memory_above_the_limit(x):
    with watching(limit=48) as usage:
        x.repeat(2, 1).expand(100, -1, -1)
        with pytest.raises(RuntimeError) as raised:
            x.repeat(3, 1)
    assert out_of_memory(raised.value) and (usage.largest, usage.refused) == (48, 1)


def test_views_share_their_numbers(x):
    x.T[0].add_(10)
    assert x.unsqueeze_(0).shape == (1, 2, 3) and x.tolist() == [[[10, 1, 2], [13, 4, 5]]]


def test_it_takes_derivatives_both_ways(device):
    x = torch.tensor([1.0, 2.0], device=device, requires_grad=True)
    x.square().sum().backward()
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x.detach(), torch.ones_like(x))
        tangent = forward_ad.unpack_dual(dual.square()).tangent
    assert x.grad.device == device and x.grad.tolist() == tangent.tolist() == [2, 4]
