"""Fits and checks on the device. Each host has a gated fit and a sieve's."""

from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from math import inf
from pathlib import Path

import pytest
import torch
from torch import bfloat16, float16, float32
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook

import concept_eraser
from concept_eraser.concepts.settings import Settings, SieveSettings
from concept_eraser.edits.sieve.sieve import Sieve
from concept_eraser.files.library import Library
from concept_eraser.hosts.common import training
from support import rigs
from support.device import CPU, watching
from support.erasers import random_named
from support.sampling import QUICK

pytestmark = pytest.mark.usefixtures("short_pools")

SIEVE = SieveSettings(train_steps=2, unprompted="never", layers=1000)
"""With every layer, so that rounding cannot choose others."""
SETTINGS = Settings(steps=2, pictures=2, pool=QUICK["pool"], sieve=SIEVE)
ADA = Path(__file__).parents[2] / "models" / "erasers" / "demo" / "ada-lune.demo.safetensors"


def fit_afresh(rig, folder, method, settings=SETTINGS):
    """The folder keeps only its cache, so work that concepts share is done by the first rig."""
    for path in Library(folder).files().values():
        path.unlink()
    return rig.fit(folder, method, settings, sieve=method in ("distilled", "siever"))


def numbers(fitted, rig):
    """A sieve's are its changes to the weights: rounding decides the least of its factors."""
    if isinstance(fitted, Sieve):
        weights, layers = rig.host.weights(), sorted(fitted.layers.items())
        return {"all": [tau.change.dense(weights(name)) for name, tau in layers]}
    return fitted.layers


def difference(own, expected):
    own, expected = (torch.cat([t.flatten().float() for t in each]) for each in (own, expected))
    return (own - expected).norm() / expected.norm()


@pytest.mark.parametrize(
    ("kind", "method", "dtype"),
    [
        (rigs.ComfyUnet, "auto", float16),
        (rigs.ComfyWithText, "siever", float16),
        (rigs.ComfyFlux, "paired", bfloat16),
        (rigs.ComfyFlux, "distilled", float32),
        (rigs.DiffusersWithText, "siever", float32),
        (rigs.DiffusersFlux, "gloce", bfloat16),
        (rigs.A1111, "auto", float32),
        (rigs.A1111, "distilled", bfloat16),
        (rigs.Forge, "gloce", float16),
        (rigs.Forge, "siever", float16),
    ],
    ids=rigs.label,
)
def test_a_fit_gives_the_cpus_numbers(device, tmp_path, monkeypatch, kind, method, dtype):
    if method == "distilled":  # Blocks are recomputed, as in any full-size model.
        monkeypatch.setattr(training, "LARGE", 0)
    rig = kind(device, dtype)
    with watching() as usage:
        fitted = fit_afresh(rig, tmp_path, method)
    assert usage.read_backs
    expected = fit_afresh(kind(CPU, dtype), tmp_path, method)
    assert fitted.layers.keys() == expected.layers.keys()
    # Adam's first steps follow the gradient's sign, so in half precision they magnify rounding.
    most = 0.3 if isinstance(fitted, Sieve) and dtype != float32 else 0.02
    own, wanted = numbers(fitted, rig), numbers(expected, rig)
    assert all(difference(own[name], wanted[name]) < most for name in wanted)
    assert fitted.provenance.figures == pytest.approx(expected.provenance.figures, 0.02, 0.01)


def test_a_whole_check_gives_the_cpus_figures(device, tmp_path):
    erasers, settings = concept_eraser.load(ADA), replace(SETTINGS, cfg=1.0)
    found, expected = (
        rigs.ComfyDemo(place, float32).check(tmp_path, erasers, settings) for place in (device, CPU)
    )
    assert "left" in expected.figures
    assert found.figures == pytest.approx(expected.figures, 0.02, 0.01)


@pytest.mark.parametrize(
    ("kind", "dtype"), [(rigs.DiffusersUnet, bfloat16), (rigs.Forge, float32)], ids=rigs.label
)
def test_a_check_finds_a_name_as_unknown_as_on_the_cpu(device, tmp_path, kind, dtype):
    rig, reference = kind(device, dtype), kind(CPU, dtype)
    erasers = [random_named(rigs.NAME, rig.architecture)]
    found, expected = (each.check(tmp_path, erasers, SETTINGS) for each in (rig, reference))
    assert found.figures == pytest.approx(expected.figures, 0.02)


@contextmanager
def short_of_memory_in_modules(limit):
    """Outside them a fit holds tensors of a fixed size, which outweigh a tiny model's batches.

    So does a table of embeddings, which newer ComfyUIs cast whole on every call.
    """
    depth = 0

    def count(change, module, *_):
        nonlocal depth
        depth += change
        in_a_table = change > 0 and isinstance(module, torch.nn.Embedding)
        usage.limit = limit if depth and not in_a_table else inf

    with (
        watching() as usage,
        register_module_forward_pre_hook(partial(count, 1)),
        register_module_forward_hook(partial(count, -1), always_call=True),
    ):
        yield usage


@pytest.mark.parametrize("kind", [rigs.ComfyWithText, rigs.DiffusersWithText], ids=rigs.label)
def test_a_gated_fit_that_runs_out_of_memory_goes_on_in_smaller_batches(device, tmp_path, kind):
    """The limit leaves room for two rows in the denoiser, and a few in a replay or an encoder."""
    rig, reference, settings = (
        kind(device, float32),
        kind(CPU, float32),
        replace(SETTINGS, pictures=4),
    )
    with short_of_memory_in_modules(160_000) as usage:
        fitted = fit_afresh(rig, tmp_path, "paired", settings)
    expected = fit_afresh(reference, tmp_path, "paired", settings)
    assert usage.refused
    # By their pictures, since rounding may turn a factor's sign.
    own, wanted, plain = (reference.draw(each, 2) for each in ([fitted], [expected], []))
    assert (own - wanted).norm() < 0.05 * (plain - wanted).norm()
