"""A look from words alone, through the image model's text network."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from . import features
from .look import FROM_NAME, Look

NUDITY = "nudity"
_TEMPLATES = {"style": ("art by {}", "in the style of {}")}
_PHOTO = ("a photo of a {}", "{}")
_PEOPLE = ("woman", "man", "person")
_MEDIA = ("a photo of a {} {}", "a painting of a {} {}", "an anime drawing of a {} {}")
_UNDRESSED, _DRESSED = ("naked", "nude", "topless"), ("clothed", "dressed")


class Phrases(NamedTuple):
    """The texts that a look is made from."""

    group: str
    """Which of the shipped thresholds it takes."""
    wanted: tuple[str, ...]
    unwanted: tuple[str, ...] = ()
    """Without any, it is told apart from the average name of its group."""

    @property
    def texts(self) -> tuple[str, ...]:
        return *self.wanted, *self.unwanted


def phrases_for(names: Sequence[str], kind: str) -> Phrases:
    """A user's own concept of the kind explicit, such as gore, is worded as an object is."""
    group = "object" if kind == "explicit" else kind
    spoken = (name.replace("_", " ") for name in names)
    templates = _TEMPLATES.get(group, _PHOTO)
    return Phrases(group, tuple(form.format(name) for name, form in product(spoken, templates)))


def nudity_phrases() -> Phrases:
    """The same people with and without clothes, so that a person alone does not count."""
    wanted, unwanted = (
        tuple(form.format(state, who) for form, state, who in product(_MEDIA, states, _PEOPLE))
        for states in (_UNDRESSED, _DRESSED)
    )
    return Phrases(NUDITY, wanted, unwanted)


def look_of_words(phrases: Phrases, vectors: Mapping[str, Tensor]) -> Look:
    """Its score is in standard deviations of ordinary pictures', so one threshold suits any name.

    `vectors` has the image model's vector of each text.
    """
    shipped = features.statistics()

    def mean(texts: Sequence[str]) -> Tensor:
        return torch.stack([vectors[text] for text in texts]).mean(0)

    other = mean(phrases.unwanted) if phrases.unwanted else shipped[f"text.{phrases.group}"]
    content = features.whitening("content").of_change(mean(phrases.wanted) - other)
    content = content / (content @ shipped["content.covariance"] @ content).sqrt().clamp_min(1e-6)
    usual = float(content @ shipped["content.centre"])
    *limits, tail = features.thresholds(f"{FROM_NAME}.{phrases.group}")
    direction = torch.zeros(features.WIDTH)
    direction[features.CONTENT] = content
    trace, threshold, sure = (usual + limit for limit in limits)
    return Look(direction.half(), trace, threshold, sure, tail, FROM_NAME)
