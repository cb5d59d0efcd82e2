"""The parts of a fit from pictures, and the whole of one on each sort of model."""

import pytest
import torch

from bench.harness.portfolio import portfolio
from bench.models.tiny import transformers, unets
from concept_eraser.concepts.settings import Settings
from concept_eraser.demo import world
from concept_eraser.files.format import load
from concept_eraser.files.pictures import read_pictures
from concept_eraser.fitting.pictures import fitter, likeness
from concept_eraser.fitting.pictures.embedded import EmbeddedHost
from concept_eraser.fitting.pictures.search import _most_varied
from concept_eraser.hosts.comfyui.host import ComfyHost

SIDE = 8


class Averaging:
    """A VAE for a model with random weights."""

    pixels = 1

    def __init__(self, host):
        self.channels = host.latent_shape((SIDE, SIDE))[0]

    def encode(self, picture):
        return picture.mean(2).expand(self.channels, -1, -1)


def test_an_embedding_takes_the_place_of_its_name_and_changes_no_other_token(model, clip):
    plain = ComfyHost(model, clip)
    host = EmbeddedHost(plain)
    tokens = torch.randn(2, plain.architecture.context_width)
    own = host.text_tokens(host.encode(f"a box by {host.name(tokens)}, sharp"))
    typed = plain.text_tokens(plain.encode("a box by a a, sharp"))
    assert (own != typed).any(1).nonzero().flatten().tolist() == [4, 5]
    assert torch.equal(own[4:6], tokens)


def test_the_first_prompts_tried_are_not_copies_of_one_another():
    features = torch.tensor([[9.0, 0], [8.9, 0], [0, 3]])
    assert _most_varied(features, 2) == [0, 2]


@pytest.mark.usefixtures("short_pools")
@pytest.mark.parametrize(
    ("family", "kind"),
    [
        ("sdxl", "person"),
        ("sd15", "explicit"),
        ("sd3", "object"),
        ("qwen-image", "style"),
        ("wan", "style"),
    ],
)
def test_it_runs_on_each_sort_of_model_without_a_backward_pass(library, monkeypatch, family, kind):
    """Random weights draw nothing, so the pictures are taken to be like what they draw."""
    if family in unets.FAMILIES:
        host = ComfyHost(unets.tiny_model(family), unets.tiny_clip(family))
    else:
        parts = transformers.tiny_transformer(family), transformers.tiny_encoder(family, False)
        host = ComfyHost(*parts)
    monkeypatch.setattr(fitter, "ROUNDS", 1)
    monkeypatch.setattr(fitter, "LEAST_LIKENESS", -1)
    monkeypatch.setattr(fitter, "UNKNOWN", None)
    monkeypatch.setattr(likeness, "_PICTURES", 1)
    monkeypatch.delattr(ComfyHost, "training")
    pictures, settings = (
        read_pictures(portfolio(world, "ring", 3)),
        Settings(steps=2, effort="quick"),
    )
    with torch.inference_mode():
        fit = fitter.fit_pictures(
            host, Averaging(host), library, pictures, "mine", kind, settings, (SIDE, SIDE)
        )
    (eraser,) = load(library.home / fit.outcomes[fit.concept].file)
    assert (eraser.concept.names, eraser.provenance.pictures) == (("mine",), 3)
    assert "were not used" in fit.warnings[0]
