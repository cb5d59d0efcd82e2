"""How the files in fixtures/earlier-fits were fitted, and how their pictures were drawn."""

from pathlib import Path

import numpy as np
import torch

import concept_eraser
from concept_eraser import Settings, SieveSettings
from concept_eraser.demo.pipeline import demo_pipeline

FIXTURES = Path(__file__).parents[1] / "fixtures"
FOLDER, PICTURES = FIXTURES / "earlier-fits", FIXTURES / "earlier-pictures.npz"
CONCEPT = "Ada Lune"
POOL = "Bo Marsh, Cy Verlo, Dara Quill, Emil Tarn, egg, box"
_SMALL = SieveSettings("never", rank=2, train_steps=4, layers=2, learning_rate=0.01)
FITS = {
    "gloce": {
        "method": "gloce",
        "settings": Settings(pool=POOL, steps=6, tau1=1.5, surrogate="famous artist"),
    },
    "siever sieve": {
        "sieve": True,
        "method": "siever",
        "settings": Settings(pool=POOL, pictures=3, sieve=_SMALL),
    },
}
SUPERSEDED = {
    "auto": "ada-lune.demo.safetensors",
    "paired": "ada-lune.2.demo.safetensors",
    "auto sieve": "ada-lune.sieve.demo.safetensors",
    "distilled sieve": "ada-lune.sieve.2.demo.safetensors",
}
"""Their method has changed, so a new fit does not reuse them."""


def pipeline():
    """The schedule is part of a fit's key, and torch's linspace rounds by the kind of CPU."""
    own = demo_pipeline()
    betas = np.linspace(0.00085**0.5, 0.012**0.5, 1000) ** 2
    own.scheduler = own.scheduler.from_config(own.scheduler.config, trained_betas=betas.tolist())
    own.set_progress_bar_config(disable=True)
    return own


def fit(own, folder, name):
    return concept_eraser.fit(own, CONCEPT, folder=folder, **FITS[name])


def draw(own):
    options = {"num_inference_steps": 4, "guidance_scale": 3, "output_type": "latent"}
    generator = torch.Generator().manual_seed(3)
    return own(f"a ring by {CONCEPT}", generator=generator, **options).images.numpy()
