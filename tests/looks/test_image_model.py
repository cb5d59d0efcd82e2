"""Our SigLIP against transformers', and how its files are found."""

import shutil
import threading

import pytest
import torch
import transformers
from PIL import Image
from skimage import data

from concept_eraser.looks import image_model, model_files, siglip
from concept_eraser.looks.image_model import square
from concept_eraser.looks.model_files import NoImageModelError
from concept_eraser.progress import no_progress, no_status
from support.looks import downloaded


def test_it_gives_what_transformers_gives(sighted):
    picture, texts = Image.fromarray(data.chelsea()), ["A photo of a Cat!", "café, 浮世絵"]
    processor = transformers.AutoProcessor.from_pretrained(model_files.REPOSITORY)
    inputs = processor(text=texts, images=picture, padding="max_length", return_tensors="pt")
    with torch.no_grad():
        theirs = transformers.SiglipModel.from_pretrained(model_files.REPOSITORY)(**inputs)
    ours = image_model.image_model()
    with torch.autocast("cpu"):  # The web UIs leave it on.
        whole, *halves = ours.describe([square(picture)])[0, :, -siglip.WIDTH :]
        assert torch.allclose(ours.embed(texts), theirs.text_embeds, atol=1e-4)
    assert torch.allclose(whole, theirs.image_embeds[0], atol=2e-3)
    assert not any(torch.allclose(half, whole, atol=2e-3) for half in halves)


def test_other_weights_are_refused(tmp_path):
    shutil.copy(downloaded() / model_files.VOCABULARY, tmp_path)
    with pytest.raises(NoImageModelError, match=r"model\.safetensors cannot be read"):
        model_files.require_pinned(tmp_path)
    (tmp_path / model_files.WEIGHTS).write_bytes(b"other weights")
    with pytest.raises(NoImageModelError, match="is damaged, or is not that of"):
        model_files.require_pinned(tmp_path)


@pytest.fixture
def hub(monkeypatch):
    """The downloads that were tried. Each ends as `hub.answer` does."""

    class Hub(list):
        def __call__(self, local_files_only):
            if local_files_only:
                raise FileNotFoundError
            self.append(None)
            return self.answer()

    monkeypatch.setattr(model_files, "_from_hub", own := Hub())
    monkeypatch.setattr(model_files, "_downloads", [])
    return own


def test_a_download_is_announced_and_outlives_a_cancelled_job(hub, tmp_path):
    may_end, said = threading.Event(), []
    hub.answer = lambda: may_end.wait() and tmp_path

    def cancel(done, total):
        raise InterruptedError

    with pytest.raises(InterruptedError):
        model_files.find(None, cancel, said.append)
    may_end.set()
    assert model_files.find(None, no_progress, no_status) == tmp_path
    assert said == [model_files.NOTICE] and len(hub) == 1


def test_offline_it_names_the_folder_and_does_not_try_for_every_picture(hub, tmp_path):
    def offline():
        raise ConnectionError

    hub.answer = offline
    for _ in range(2):
        with pytest.raises(NoImageModelError, match=r"could not be downloaded.*absent"):
            model_files.find(tmp_path / "absent", no_progress, no_status)
    assert len(hub) == 1
