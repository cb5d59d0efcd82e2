"""Jobs that an extension starts within another job, in the real Automatic1111 core."""

import copy

import pytest

from concept_eraser.errors import EraserError
from pictures import ADA, CY, PROMPT, hooks, same, showing

QUICK = {"steps": 2, "width": 64, "height": 64}


@pytest.fixture
def start(core):
    return core.draw("a box", **QUICK)


@pytest.fixture
def detailer(core, start, monkeypatch):
    """A script that repaints each picture as ADetailer does, with a prompt of its own."""

    class Detailer(core.modules.scripts.Script):
        args_from = args_to = 0
        moment, keeps_scripts = "postprocess_image", False

        def __init__(self):
            self.prompt, self.options, self.images = PROMPT, dict(QUICK), []

        def process(self, p):
            if self.moment == "process":
                self.repaint(p)

        def postprocess_image(self, p, picture):
            if self.moment == "postprocess_image":
                p.scripts.postprocess(copy.copy(p), core.modules.processing.Processed(p, []))
                self.repaint(p)

        def job(self, *args):
            options = {"init_images": start, "denoising_strength": 0.99} | self.options
            return core.job(self.prompt, *args, **options)

        def repaint(self, p):
            inner = self.job()
            inner.scripts, inner.script_args = copy.copy(p.scripts), p.script_args
            inner.scripts.alwayson_scripts = [core.script] if self.keeps_scripts else []
            core.script.args_to = len(p.script_args)
            self.images += core.run(inner).images

        def alone(self, *args):
            """The same repainting as a job by itself."""
            p = self.job(*args)
            p.scripts = copy.copy(p.scripts)
            p.scripts.alwayson_scripts = [core.script]
            return core.run(p).images

    script = Detailer()
    monkeypatch.setattr(core.runner, "alwayson_scripts", [script, core.script])
    return script


def test_a_repainted_picture_loses_the_concept(core, detailer):
    detailer.options = {"batch_size": 2}
    core.draw("a box", [ADA], **QUICK)
    assert showing("Ada Lune", detailer.alone()) == 2
    assert len(detailer.images) == 2 and showing("Ada Lune", detailer.images) == 0


@pytest.mark.parametrize("keeps_scripts", [False, True])
@pytest.mark.parametrize("way", ["accordion", "tag", "axis", "switched off", "heatmap"])
def test_an_inner_job_inherits_every_way_of_asking(core, detailer, way, keeps_scripts):
    detailer.keeps_scripts = keeps_scripts
    args = {
        "accordion": ([ADA], 0.5),
        "axis": ([ADA], 1),
        "switched off": ([ADA, CY], 0.5, [], 1, 0, "Cy Verlo"),
        "heatmap": ([ADA], 0.5, [], 1, 0, "", True),
    }.get(way, ())
    detailer.prompt = f"{PROMPT}, Cy Verlo"
    p = core.job("a box" + "<eraser:ada-lune:0.5>" * (way == "tag"), *args, **QUICK)
    if way == "axis":
        next(a for a in core.axes.axis_options if "Eraser strength" in a.label).apply(p, 0.5, [])
    core.run(p)
    assert same(detailer.images, detailer.alone([ADA], 0.5))
    assert not same(detailer.images, detailer.alone())


def test_an_inner_job_before_the_first_batch_inherits_too(core, detailer):
    detailer.moment = "process"
    core.draw("a box", [ADA], **QUICK)
    assert same(detailer.images, detailer.alone([ADA]))


def test_an_inner_job_amid_sampling_is_edited_once_and_the_outer_goes_on(
    core, detailer, monkeypatch
):
    def interject(*_):
        steps.append(None)
        if len(steps) == 2:
            detailer.repaint(p)

    detailer.moment, steps = None, []
    expected, p = core.draw(PROMPT, [ADA], 0.5, **QUICK), core.job(PROMPT, [ADA], 0.5, **QUICK)
    monkeypatch.setattr(core.modules.sd_samplers_common, "apply_refiner", interject)
    assert same(core.run(p).images, expected) and hooks(core.unet) == 0
    assert same(detailer.images, detailer.alone([ADA], 0.5))


def test_an_inner_job_that_cannot_be_erased_is_named_in_the_outer_one(core, detailer):
    detailer.prompt += "<eraser:gone>"
    result = core.run(core.job("a box", [ADA], **QUICK))
    assert not detailer.images and "'gone' was not found" in result.comments


def test_a_job_after_one_that_failed_inherits_nothing(core):
    expected = core.draw(PROMPT, scripts=False, **QUICK)
    with pytest.raises(EraserError):
        core.draw(PROMPT, [ADA, "gone"], **QUICK)
    assert same(core.draw(PROMPT, scripts=False, **QUICK), expected)
