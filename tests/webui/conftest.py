"""These tests run in Automatic1111's own environment: `python run.py test webui`."""

import shutil

import pytest
import torch

from core import ROOT, Core

# isort: split
from concept_eraser.looks import image_model, model_files
from concept_eraser.progress import no_progress, no_status


@pytest.fixture(scope="session")
def started(tmp_path_factory):
    torch.set_num_threads(1)
    found = model_files.find(None, no_progress, no_status)  # The core switches the hub off.
    core = Core(tmp_path_factory.mktemp("webui"))
    core.image_model = found
    return core


@pytest.fixture
def core(started):
    """Its library holds the shipped erasers, and none of another test's files."""
    from concept_eraser.hosts.webui.services import ALWAYS_ON, library

    for path in library().files().values():
        path.unlink()
    shutil.copytree(ROOT / "models" / "erasers" / "demo", library().home, dirs_exist_ok=True)
    started.modules.shared.opts.data[ALWAYS_ON] = []
    return started


@pytest.fixture
def sighted(core, library, monkeypatch):
    """With the image model, which the other tests lack, and with default fits that have looks."""
    monkeypatch.setattr(image_model.SOURCE, "folder", core.image_model)
    for path in (ROOT / "tests" / "fixtures" / "looked").iterdir():
        shutil.copy(path, library.home / f"looked-{path.name}")


@pytest.fixture
def library(core):
    from concept_eraser.hosts.webui.services import library

    return library()
