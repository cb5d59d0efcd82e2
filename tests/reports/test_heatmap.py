"""The heatmap puts each gate where it opened, in its concept's colour."""

import pytest
import torch

from bench.harness.edits import apply_erasers
from concept_eraser.edits.gated.bank import Gates
from concept_eraser.errors import EraserError
from concept_eraser.hosts.comfyui.heatmap import pictures_of, sample_recording
from concept_eraser.hosts.comfyui.layers import Layers
from concept_eraser.models.protocol import Area, Chunk
from concept_eraser.reports.heatmap.drawing import draw_heatmap
from concept_eraser.reports.heatmap.recording import Recording
from support.erasers import open_eraser, random_eraser, site
from support.sampling import empty, encode, in_two_tiles, sample


def record(model, clip, size=(24, 24), batch=1, positive=None, sampler="euler"):
    positive, negative = positive or encode(clip, "a box"), encode(clip, "")
    latent = empty(size, batch)
    return sample_recording(model, positive, negative, latent, 7, 4, 3.0, sampler, "simple")


def heatmap(model, clip, vae, **options):
    latent, recording = record(model, clip, **options)
    pictures = pictures_of(model, latent["samples"], vae)
    return draw_heatmap(recording, pictures, latent["samples"].shape[2:])


def axis_eraser(name, architecture, axis):
    """Opens on tokens that lie along one axis."""
    eraser = random_eraser(name, architecture, {"threshold": 0.9, "slope": 2000})
    for edit in eraser.layers.values():
        edit.basis.zero_()[0, axis] = 1
    return eraser


def marking_corners(model):
    """Turns the top right quarter's tokens along axis 0, and the bottom left's along axis 1."""

    def mark(tokens, options):
        height, width = options["activations_shape"][2:]
        grid = tokens.clone().unflatten(1, (height, width))
        grid[:, : height // 2, width // 2 :, 0] = 300
        grid[:, height // 2 :, : width // 2, 1] = 300
        return grid.flatten(1, 2)

    clone = model.clone()
    clone.set_model_attn2_output_patch(mark)
    return clone


@pytest.mark.parametrize("size", [(24, 40), (19, 25)])
def test_gates_are_drawn_where_they_opened_and_concepts_are_told_apart(demo, size):
    model, clip, vae = demo
    erasers = [axis_eraser(n, Layers.of(model).architecture, i) for i, n in enumerate("ab")]
    overlay, grid, mask = heatmap(
        apply_erasers(marking_corners(model), erasers), clip, vae, size=size
    )

    assert mask.shape == overlay.shape[:3] == (1, size[0] * 8, size[1] * 8)
    top, bottom, left, right = slice(None, 48), slice(-48, None), slice(None, 64), slice(-64, None)
    assert mask[0, top, right].min() > 0.99
    assert mask[0, bottom, left].min() > 0.99
    assert mask[0, top, left].max() < 0.01
    assert mask[0, bottom, right].max() < 0.01
    found = []
    for pixels in (overlay[0, top, right], overlay[0, bottom, left], grid[0]):
        red, _, blue = pixels.unbind(2)
        found.append(
            [bool((a - b > 0.3).float().mean() > 0.02) for a, b in [(red, blue), (blue, red)]]
        )
    assert found == [[True, False], [False, True], [True, True]]  # Orange, blue, and both.


def test_an_overhanging_last_cell_does_not_shift_the_others():
    recording, value = Recording(["a"], ["first"], [1.0]), torch.zeros(1, 5, 7)
    value[0, 3, 5] = 1
    gates = Gates(value.flatten(1), torch.zeros(1, 35, dtype=torch.long))
    recording.observe(site(grid=(5, 7)), Chunk(True, Area(0, 0, 19, 25)), gates)
    expected = torch.zeros(19, 25)
    expected[12:16, 20:24] = 1
    assert torch.equal(recording.heat(1, (19, 25), (19, 25)).mean[0, 0], expected)


@pytest.mark.parametrize("sampler", ["euler", "heun"])
def test_it_shows_the_run_that_ksampler_would_make(demo, sampler):
    model, clip, _ = demo
    late = open_eraser(Layers.of(model).architecture, start=2.0)
    patched = apply_erasers(model, [late])
    latent, recording = record(patched, clip, batch=2, sampler=sampler)

    assert torch.equal(latent["samples"], sample(patched, clip, batch=2, steps=4, sampler=sampler))
    heat = recording.heat(2, (24, 24), (4, 4))
    assert set(heat.cells) == {(layer, step) for layer in late.layers for step in (2, 3)}
    assert heat.mean.min() > 0.999


def test_an_area_is_drawn_in_its_place(demo):
    model, clip, vae = demo
    ((text, extras),) = encode(clip, "a box")
    patched = apply_erasers(model, [open_eraser(Layers.of(model).architecture)])
    mask = heatmap(patched, clip, vae, positive=[[text, extras | {"area": (8, 12, 16, 4)}]]).mask
    expected = torch.zeros(24, 24)
    expected[16:, 4:16] = 1
    assert torch.equal(mask[0, 4::8, 4::8].round(), expected)


def test_tiles_are_drawn_in_their_places(demo):
    model, clip, vae = demo
    erasers = [axis_eraser(n, Layers.of(model).architecture, i) for i, n in enumerate("ab")]
    tiled = apply_erasers(marking_corners(model), erasers)
    tiled.set_model_unet_function_wrapper(in_two_tiles)
    masks = heatmap(tiled, clip, vae, size=(16, 32), batch=2).mask[:, 32::64, 32::64]
    assert masks.round().tolist() == [[[0, 1, 0, 1], [1, 0, 1, 0]]] * 2


def test_the_overlay_shows_the_change_and_the_mask_the_gate():
    recording, open_ = Recording(["a"], ["first"], [1.0]), torch.ones(1, 4)
    gates = Gates(open_, torch.zeros(1, 4, dtype=torch.long), torch.tensor([[0.4, 0.1, 0, 0]]))
    recording.observe(site(grid=(2, 2)), Chunk(True, Area(0, 0, 2, 2)), gates)
    overlay, _, mask = draw_heatmap(recording, torch.zeros(1, 2, 2, 3), (2, 2))
    reds = overlay[0, ..., 0].flatten()
    assert mask.min() == 1 and (reds / reds[0]).tolist() == pytest.approx([1, 0.25, 0, 0], abs=0.01)


def test_strength_0_gives_an_empty_map_and_no_vae_a_preview(demo):
    model, clip, vae = demo
    off = apply_erasers(model, [open_eraser(Layers.of(model).architecture)], 0.0)
    decoded, previewed = (heatmap(off, clip, decoder) for decoder in (vae, None))
    assert decoded.mask.max() == 0
    assert torch.allclose(decoded.overlay, previewed.overlay, atol=1e-4)


def test_of_many_concepts_those_that_acted_are_named():
    recording = Recording([f"c{i}" for i in range(1000)], ["first"], [1.0])
    gates = Gates(torch.tensor([[1.0, 1.0, 0.0, 0.0]]), torch.tensor([[900, 3, 5, 5]]))
    recording.observe(site(grid=(2, 2)), Chunk(True, Area(0, 0, 2, 2)), gates)
    heat = recording.heat(1, (2, 2), (2, 2))
    assert heat.labels == ["c3", "c900", "998 other concepts"]
    assert heat.mean[0, :, 0].tolist() == [[0, 1], [1, 0], [0, 0]]


def test_what_cannot_be_shown_names_the_cause(demo):
    model, clip, _ = demo
    with pytest.raises(EraserError, match="Apply Gated Eraser"):
        record(model, clip)
    tiled = apply_erasers(model, [open_eraser(Layers.of(model).architecture)])
    tiled.set_model_unet_function_wrapper(
        lambda apply, call: apply(call["input"][..., :8] + 1, call["timestep"], **call["c"])
    )
    with pytest.raises(EraserError, match="tiles"):
        record(tiled, clip)
