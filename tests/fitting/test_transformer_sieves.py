"""Sieves on tiny random SD3 and Flux models."""

import comfy.sd
import pytest
import torch

from bench.harness.edits import edit_of, merge_sieves
from bench.models.tiny.transformers import tiny_encoder, tiny_transformer
from concept_eraser.concepts.settings import Settings, SieveSettings
from concept_eraser.edits.sieve.sieve import Change
from concept_eraser.errors import EraserError
from concept_eraser.files.lora import to_lora
from concept_eraser.fitting.driver import fit_sieves
from concept_eraser.fitting.training.passes import (
    Example,
    backpropagate,
    predict_all,
    predict_linearised,
)
from concept_eraser.hosts.comfyui.host import ComfyHost
from support.files import select
from support.sampling import QUICK, sample

pytestmark = pytest.mark.usefixtures("short_pools")


@pytest.fixture(params=["sd3", "flux"])
def parts(request):
    with torch.inference_mode():
        return tiny_transformer(request.param), tiny_encoder(request.param)


def fit(model, clip, library, method, **sieve):
    own = SieveSettings(train_steps=2, unprompted="never", **sieve)
    settings = Settings(**QUICK | {"pictures": 3, "sieve": own})
    with torch.inference_mode():
        host = ComfyHost(model, clip)
        return fit_sieves(host, library, "Ada Lune", "style", method, settings, (6, 6)).erasers


@pytest.mark.parametrize("method", ["distilled", "siever"])
def test_fit_merge_and_export(parts, method, library, warm):
    model, clip = parts

    def draw(model):
        latent = {"samples": torch.zeros(1, 16, 6, 8)}
        return sample(model, clip, "a box by Ada Lune", steps=3, cfg=1.0, latent=latent)

    before = draw(model)
    fit(model, clip, library, method, learning_rate=0.01)
    sieves = select(
        library, next(iter(library.files())), ComfyHost(model, clip).architecture, "sieve"
    )
    merged = draw(merge_sieves(model, sieves))
    assert (merged - before).abs().max() > 1e-2
    lora = to_lora(edit_of(model, sieves).deltas).tensors
    loaded, _ = comfy.sd.load_lora_for_models(model, None, lora, 1.0, 0.0)
    assert torch.allclose(draw(loaded), merged, atol=1e-3)
    assert torch.equal(draw(model), before)


def test_both_derivatives_match_finite_differences(parts):
    host = ComfyHost(*parts)
    prompt, x = host.encode("a box"), torch.randn(16, 6, 8)
    with host.running((6, 8), None) as denoise, torch.inference_mode():
        sampled = denoise(x[None], 0.6, [prompt], True)[0]
    with host.training((6, 8)) as network:
        examples, start = [Example(x, 0.6, prompt, 0, torch.zeros_like(x))], {}
        for layer in host.linear_layers():
            outputs, inputs = network.weight(layer).shape
            tensors = torch.zeros(outputs), torch.randn(outputs, 2), torch.randn(2, inputs) / inputs
            start[layer] = Change(*(tensor.to(network.device) for tensor in tensors))

        def at(step):
            changes = {name: c._replace(up=c.up * step) for name, c in start.items()}
            return predict_all(network, examples, changes, lambda _: None)[0]

        slope = (at(0.01) - at(-0.01)) / 0.02
        assert torch.allclose(at(0), sampled, atol=1e-3)
        linear = predict_linearised(network, examples, start)[0].cpu() - at(0)
        assert (linear - slope).norm() < 0.02 * slope.norm()

        zeros = {n: c._replace(up=(0 * c.up).requires_grad_()) for n, c in start.items()}
        backpropagate(network, examples, zeros)
        along = sum(float((zeros[n].up.grad * c.up).sum()) for n, c in start.items())
        assert along == pytest.approx(float((2 * at(0) * slope).mean()), rel=0.03)


def test_noise_reaches_both_encoders_at_the_name(parts):
    host = ComfyHost(*parts)
    plain = host.encode("a box by Ada Lune, vivid")
    noised = host.encode_noised(("a box by ", "Ada Lune", ", vivid"), 1.0, 0)
    t5 = slice(-20, None)
    assert not torch.allclose(plain["cond"][:, t5], noised["cond"][:, t5], atol=1e-2)
    assert not torch.allclose(plain["pooled_output"], noised["pooled_output"], atol=1e-4)
    assert torch.equal(host.encode("a box by Ada Lune, vivid")["cond"], plain["cond"])


def test_what_cannot_be_trained_is_refused_before_any_work(parts, library, warm):
    with pytest.raises(EraserError, match="fused with its values"):
        fit(*parts, library, "siever", search_space="query and key")
    with pytest.raises(EraserError, match="SD3 and Flux, but the model is Chroma"):
        fit(tiny_transformer("chroma"), tiny_encoder("chroma"), library, "distilled")
    assert not library.files()
