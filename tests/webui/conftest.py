"""These tests run in Automatic1111's own environment: `python run.py test webui`."""

import shutil

import pytest
import torch

from core import ROOT, Core


@pytest.fixture(scope="session")
def started(tmp_path_factory):
    torch.set_num_threads(1)
    return Core(tmp_path_factory.mktemp("webui"))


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
def library(core):
    from concept_eraser.hosts.webui.services import library

    return library()
