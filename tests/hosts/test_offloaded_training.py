"""A sieve's copy of the denoiser, when it stays in RAM because the GPU is too small."""

from collections import defaultdict
from contextlib import nullcontext
from functools import partial

import comfy.model_management as memory
import comfy.ops
import pytest
import torch

from bench.models.tiny.transformers import POOLED, TEXT, tiny_transformer
from concept_eraser.errors import EraserError
from concept_eraser.hosts.comfyui.network import training
from support.sampling import with_lora

SHAPE = (16, 4, 4)


class Stream(nullcontext):
    def wait_stream(self, other):
        pass


def stream_weights(monkeypatch):
    """To the host, `cpu:0` is another device than `cpu`, so it sends every weight there."""
    device, cast, buffers = torch.device("cpu", 0), memory.cast_to, defaultdict(dict)

    def through_a_buffer(weight, *more, stream=None, **options):
        own = cast(weight, *more, stream=stream, **options)
        if stream is None or weight.ndim != 2:
            return own
        buffer = buffers[stream].setdefault(own.shape, own)
        buffer.data.copy_(own)  # Unseen by autograd, as when the host writes bytes.
        return buffer

    monkeypatch.setattr(memory, "NUM_STREAMS", 2)
    monkeypatch.setattr(memory, "STREAMS", {device: [Stream(), Stream()]})
    monkeypatch.setattr(memory, "stream_counters", {})
    monkeypatch.setattr(
        comfy.ops, "cast_bias_weight", partial(comfy.ops.cast_bias_weight, device=device)
    )
    if hasattr(memory, "get_cast_buffer"):
        monkeypatch.setattr(memory, "STREAM_CAST_BUFFERS", {})
        monkeypatch.setattr(memory, "LARGEST_CASTED_WEIGHT", (None, 0))
    else:  # An older host has the streams, but not yet their buffers.
        monkeypatch.setattr(memory, "cast_to", through_a_buffer)


def test_gradients_are_right_when_the_host_streams_weights(monkeypatch):
    model, x = tiny_transformer("flux"), torch.randn(1, *SHAPE)
    prompt = {"cond": torch.randn(1, 5, TEXT), "pooled_output": torch.randn(1, POOLED)}

    def gradient(network):
        shift = torch.zeros(32, requires_grad=True)
        with torch.enable_grad(), network.adding({"txt_in": lambda *_: shift}):
            network(x, torch.tensor([0.6]), [prompt]).square().sum().backward()
        return shift.grad

    with training(model, SHAPE) as network:
        resident = gradient(network)
    stream_weights(monkeypatch)
    with training(model, SHAPE) as network:
        assert torch.allclose(gradient(network), resident, atol=1e-5)
        memory.NUM_STREAMS = 1  # The control. Autograd does not always notice the overwriting.
        with pytest.raises((AssertionError, RuntimeError), match=r"allclose|inplace operation"):
            assert torch.allclose(gradient(network), resident, atol=1e-2)
    assert memory.NUM_STREAMS == 2


@pytest.mark.parametrize("widened_by", [None, "a LoRA", "a scale"])
def test_the_ram_that_is_asked_for_is_what_the_copy_takes(widened_by, monkeypatch):
    model = tiny_transformer("flux")
    denoiser = model.model.diffusion_model.to(torch.float8_e4m3fn)
    denoiser.dtype, model.model.manual_cast_dtype = torch.float8_e4m3fn, torch.bfloat16
    if widened_by == "a LoRA":
        model = with_lora(model, "qkv.weight")
    elif widened_by == "a scale":
        denoiser.txt_in.convert_weight = lambda weight, **_: weight * 0.3
    with training(model, SHAPE) as network:
        taken = sum(weight.nbytes for weight in network._unet.state_dict().values())
    assert taken < 1.5 * sum(weight.numel() for weight in denoiser.parameters())

    model.load_device, free = torch.device("meta"), {"meta": 0, "cpu": taken}
    monkeypatch.setattr(memory, "free_memory", lambda *_: None)
    monkeypatch.setattr(memory, "get_free_memory", lambda device: free[device.type])
    with training(model, SHAPE):
        pass
    free["cpu"] -= 1
    with pytest.raises(EraserError, match="not enough memory"), training(model, SHAPE):
        pass
