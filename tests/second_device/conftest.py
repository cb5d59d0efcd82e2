"""These tests need a process of their own: `python run.py test tests/second_device`."""

import sys
from pathlib import Path

import comfy.model_management as memory
import pytest
import torch
from diffusers.utils import torch_utils
from torch.utils.checkpoint import set_checkpoint_early_stop

from concept_eraser.hosts.common.plain import parts
from support import webui_models
from support.device import NAME, DeviceTensor, register

_FREE = 2**33


@pytest.fixture(scope="session")
def device(request):
    if any(item.path.parent != Path(__file__).parent for item in request.session.items):
        pytest.fail("The device cannot be unregistered, so run this folder by itself.")
    return register()


@pytest.fixture(autouse=True)
def _hosts_know_the_device(monkeypatch):
    """They treat it as MPS, which has no float64. It and the CPU form the same batches."""

    def room(device=None, with_torchs=False, **named):
        return (_FREE, _FREE) if with_torchs or any(named.values()) else _FREE

    monkeypatch.setattr(memory, "get_free_memory", room)
    monkeypatch.setattr(memory, "get_total_memory", room)
    monkeypatch.setattr(memory, "is_device_mps", lambda d: memory.is_device_type(d, NAME))
    monkeypatch.setitem(torch_utils._DTYPE_UNSUPPORTED_DEVICES, torch.float64, {NAME})
    for name, package in webui_models.PACKAGES.items():
        monkeypatch.setitem(sys.modules, name, package)
    # A subclass of Tensor is taken for a quantised weight, and a real device's tensors are none.
    plain = {DeviceTensor: torch.Tensor}
    monkeypatch.setattr(parts, "type", lambda t: plain.get(type(t), type(t)), raising=False)
    with set_checkpoint_early_stop(False):  # It stops by raising, within the backward pass.
        yield
    memory.current_loaded_models.clear()
