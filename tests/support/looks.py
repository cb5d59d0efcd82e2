"""The real image model, for the tests that need it, and made-up looks for the others."""

import os
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from unittest.mock import patch

import pytest
import torch

from concept_eraser.looks import features, image_model, model_files
from concept_eraser.looks.look import DRAWN, Look
from concept_eraser.progress import no_progress, no_status

LOOKED = Path(__file__).parents[1] / "fixtures" / "looked"
"""Default fits on the demo model, with their looks."""


@cache
def downloaded():
    try:
        return model_files.find(None, no_progress, no_status)
    except model_files.NoImageModelError as error:
        (pytest.fail if "CI" in os.environ else pytest.skip)(str(error))


@contextmanager
def looking():
    with patch.object(image_model.SOURCE, "folder", downloaded()):
        yield


def axis_look(axis=0, threshold=0.5, sure=0.8, tail=0.0, recognised=4):
    """It scores a picture by one of its features."""
    direction = torch.zeros(features.WIDTH, dtype=torch.half)
    direction[axis] = 1
    return Look(direction, 0.2, threshold, sure, tail, DRAWN, 4, recognised)


def with_scores(*scores):
    """One picture's features, which `axis_look`s of the first axes score so."""
    own = torch.zeros(features.REGIONS, features.WIDTH)
    own[:, : len(scores)] = torch.tensor(scores)
    return own
