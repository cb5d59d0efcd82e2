"""The extension looks at each picture, as Apply does in ComfyUI."""

import json
from types import SimpleNamespace

import pytest

from concept_eraser.errors import EraserError
from pictures import hooks, same, showing

ADA = "looked-ada-lune.demo.safetensors"
TITLE, KEPT = "a box, The Long Tide", "a box by Bo Marsh"
HIRES = {"enable_hr": True, "hr_upscaler": "Latent", "hr_scale": 1, "denoising_strength": 0.5}

pytestmark = pytest.mark.usefixtures("sighted")


@pytest.fixture
def rule(library):
    def write(**more):
        (library.home / "rules.json").write_text(json.dumps({"erasers": [ADA]} | more))

    yield write
    (library.home / "rules.json").unlink()


@pytest.mark.parametrize("options", [{"sampler_name": "Euler a"}, HIRES])
def test_only_the_picture_that_shows_it_is_drawn_again(core, options):
    options = options | {"batch_size": 2}
    before = core.draw([TITLE, KEPT], **options)
    after = core.run(p := core.job([TITLE, KEPT], [ADA], **options)).images
    assert (showing("Ada Lune", before), showing("Ada Lune", after)) == (1, 0)
    assert same(before[1:], after[1:]) and hooks(core.model) == 0
    assert p.extra_generation_params["Eraser results"] == "erased | clear"
    assert "picture 1: Erased: Ada Lune. The first try" in " ".join(p.comments)


def test_a_short_last_batch_is_looked_at(core):
    assert len(core.draw([KEPT], [ADA], batch_size=2, steps=2)) == 1


def test_a_redraw_starts_from_the_same_noise(core):
    starts = []

    def note(_, arguments):
        starts.append(arguments[0][0].clone())

    with core.unet.register_forward_pre_hook(note):
        core.draw(TITLE, [ADA], sampler_name="Euler a")
    first, second = starts[0], starts[len(starts) // 2]
    assert first.equal(second) and not first.equal(starts[-1])


def test_a_mark_on_the_tab_counts_in_the_next_job(core, library, tmp_path):
    from concept_eraser.webui.marking import mark

    (picture,) = core.draw(TITLE)
    picture.save(file := tmp_path / "fine.png")
    assert mark(False, [ADA], [], "", [str(file)]) == "Pictures marked: 1."
    assert same(core.draw(TITLE, [ADA]), [picture])
    assert mark(None, [ADA], [], "", [str(file)]) == "Pictures unmarked: 1."
    assert showing("Ada Lune", core.draw(TITLE, [ADA])) == 0


def test_house_rules_look_at_uploads_results_previews_and_what_is_saved(core, rule):
    titled, kept = before = core.draw([TITLE, KEPT], batch_size=2)
    rule(on_hit="refuse")
    for scripts in (True, False):
        after = core.draw([TITLE, KEPT], batch_size=2, scripts=scripts)
        assert showing("Ada Lune", after) == 0 and same(after[1:], before[1:])
    with pytest.raises(EraserError, match="an uploaded picture shows Ada Lune"):
        core.draw("a box", init_images=[titled], denoising_strength=0.3)
    host = core.modules
    host.shared.state.assign_current_image(titled)
    assert host.shared.state.current_image is None
    extra = host.scripts_postprocessing.PostprocessedImage(titled)
    (runner := host.scripts_postprocessing.ScriptPostprocessingRunner()).scripts = []
    runner.scripts_in_preferred_order = list
    runner.run(extra, [])
    assert showing("Ada Lune", [extra.image]) == 0
    saved = [SimpleNamespace(image=image, p=None) for image in before]
    for each in saved:
        host.script_callbacks.before_image_saved_callback(each)
    assert showing("Ada Lune", [saved[0].image]) == 0 and saved[1].image is kept
