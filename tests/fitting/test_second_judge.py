"""An image model as the check's second judge: on real photographs, and on the demo model."""

from types import SimpleNamespace

import pytest
import torch
from PIL import Image
from skimage import data

from concept_eraser.concepts.lists import Concept
from concept_eraser.concepts.settings import Settings
from concept_eraser.edits.telling import describe
from concept_eraser.edits.verdict import Finding
from concept_eraser.files.pictures import framed
from concept_eraser.fitting.check.edited_model import EditedModel
from concept_eraser.fitting.check.second_judge import SecondJudge
from concept_eraser.fitting.driver import fit_erasers
from concept_eraser.hosts.comfyui.host import ComfyHost
from concept_eraser.hosts.comfyui.pictures import ComfyCodec, image_model
from concept_eraser.hosts.common.image_models import load_image_model
from concept_eraser.models.pictures import Judge


@pytest.fixture(scope="module")
def dinov2():
    return load_image_model("DINOv2")


def crops(photograph, first, count=6):
    image = Image.fromarray(photograph).convert("RGB")
    boxes = (
        (12 * n, 6 * n, image.width - 60, image.height - 5 * n) for n in range(first, first + count)
    )
    return torch.stack([framed(image.crop(box), (96, 96), False) for box in boxes])


def judged(model, references, before, without, after):
    """The figures for a model that draws these photographs."""

    class Drawing(SimpleNamespace):
        def sample(self, prompts, bank=None):
            return after if bank else before if prompts[0] == "named" else without

    judge = Judge(model, SimpleNamespace(decode=lambda latents: latents), references)
    context = SimpleNamespace(
        judge=judge, host=None, prompts=SimpleNamespace(quote=str),
        encodings=SimpleNamespace(prepare=len),
    )  # fmt: skip
    scenes = SimpleNamespace(drawn=lambda _: ["named"] * 6, templates=["{}"] * 6)
    sampler = Drawing(rows=int)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("concept_eraser.fitting.check.second_judge.replace", lambda own, host: own)
        return SecondJudge(context, sampler, scenes).figures(
            Concept(("x",)), EditedModel("bank"), "y"
        )


@pytest.mark.parametrize("held_out", [True, False])
def test_on_photographs_it_counts_those_that_still_show_the_subject(dinov2, held_out):
    cats, cups = crops(data.chelsea(), 0), crops(data.coffee(), 0)
    references = crops(data.chelsea(), 6, 3).flip(2) if held_out else None
    after = torch.cat([crops(data.chelsea(), 2, 3), crops(data.rocket(), 0, 3)])
    assert judged(dinov2, references, cats, cups, after)["judged"] == 0.5


def test_it_says_so_if_the_unedited_pictures_are_not_like_those_held_out(dinov2):
    cats, cups = crops(data.chelsea(), 0), crops(data.coffee(), 0)
    assert judged(dinov2, crops(data.coffee(), 6, 3), cats, cups, cups) == {"judge_sees": 0}


def test_it_can_overrule_the_denoiser():
    figures = {"known": 2, "left": 0, "disorder": 1, "neighbours": 1, "drift": 0, "judged": 0.5}
    assert Finding(figures).verdict == "weak"
    assert "By the second judge, it appeared in 50%" in describe("weak", figures)


@pytest.mark.usefixtures("warm")
def test_a_named_fit_asks_comfyuis_clip_vision(demo, library, dinov2):
    model, clip, vae = demo
    seen = lambda pictures: SimpleNamespace(image_embeds=dinov2.embed(pictures))  # noqa: E731
    clip_vision = SimpleNamespace(encode_image=seen, model=torch.nn.Linear(1, 1))
    judge = Judge(image_model(clip_vision), ComfyCodec(model, vae))
    fit = fit_erasers(
        ComfyHost(model, clip),
        library,
        "Cy Verlo",
        "style",
        "auto",
        Settings(),
        (16, 16),
        judge=judge,
    )
    made = fit.erasers[0].provenance
    assert (made.verdict, made.figures["judge_sees"], made.figures["judged"]) == ("erased", 1, 0)
