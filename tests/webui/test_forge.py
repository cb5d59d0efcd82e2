"""The Forge adapter against a stand-in that behaves as Forge's source says. Forge is not run."""

import copy
from types import SimpleNamespace

import pytest
import torch

import forge
from concept_eraser.edits.gated.bank import Bank, BankMember
from concept_eraser.errors import EraserError
from concept_eraser.files.picks import Pick, find
from pictures import ADA, PROMPT, hooks, random_sieve

X = torch.randn(2, 4, 25, 19, generator=torch.Generator().manual_seed(0))
TIMESTEP = 600


@pytest.fixture
def host(core, monkeypatch):
    model = forge.Model(core.unet, core.model.alphas_cumprod)
    monkeypatch.setattr(core.modules.shared, "sd_model", model)
    return core.modules


@pytest.fixture
def texts(core):
    """The negative prompt names the concept too, so that a mix-up of rows shows."""
    return dict.fromkeys((0, 1), core.model.get_learned_conditioning([PROMPT] * 2).detach())


@torch.no_grad()
def run(core, sample, *args):
    p = core.job(PROMPT, *args)
    p.setup_prompts()
    p.iteration, p.sample = 0, lambda: sample(p)
    core.modules.shared.state.begin()
    core.runner.process_batch(p)
    return p.sample()


@pytest.mark.parametrize("calls", [[[1, 0]], [[0]], [[0], [1]]])
@torch.no_grad()
def test_it_gives_the_numbers_of_the_a1111_adapter_on_the_positive_rows(
    core, host, library, texts, calls
):
    from concept_eraser.hosts.webui.models import adapter_for

    a1111, timesteps = adapter_for(core.model), torch.full([2], float(TIMESTEP))
    plain = core.unet(X, timesteps, texts[0])
    with a1111.editing(Bank(map(BankMember, find(Pick(ADA), a1111.architecture, library).fitted))):
        edited = core.unet(X, timesteps, texts[0])
    outputs = run(core, lambda _: forge.step(host, X, TIMESTEP, texts, calls), [ADA])
    assert torch.allclose(outputs[0], edited, atol=1e-4) and (edited - plain).abs().max() > 0.1
    assert torch.allclose(outputs.get(1, plain), plain, atol=1e-4)
    assert host.shared.sd_model.forge_objects.unet is host.shared.sd_model.original
    assert adapter_for(host.shared.sd_model).checkpoint() == a1111.checkpoint()


def test_the_edit_is_made_once_through_resets_clones_hires_fix_and_a_refiner(
    core, host, library, texts
):
    from concept_eraser.hosts.webui.models import adapter_for

    def sample(p):
        def one():
            return forge.step(host, X, TIMESTEP, texts, [[1, 0]])[0]

        model = host.shared.sd_model
        model.reset()
        outputs = [one()]
        model.forge_objects.unet = model.forge_objects.unet.clone()
        outputs.append(one())
        p.is_hr_pass = True
        for _ in range(2):
            model.reset()
            host.extra_networks.activate(p, {})
        outputs.append(one())
        host.shared.sd_model = forge.Model(refiner, core.model.alphas_cumprod)
        return [*outputs, one()]

    refiner, sieve = copy.deepcopy(core.unet), library.save(random_sieve(adapter_for(core.model)))
    without_sieve = run(core, sample, [ADA])[0]
    first, *later = run(core, sample, [ADA], 1, [sieve])
    assert all(torch.equal(first, each) for each in later) and not first.equal(without_sieve)
    assert hooks(core.unet) == hooks(refiner) == 0


def test_every_tile_of_a_joined_batch_is_edited_alike(core, host, texts):
    whole, tiled = (
        run(core, lambda _, n=tiles: forge.step(host, X, TIMESTEP, texts, [[1, 0]], n), [ADA])
        for tiles in (1, 2)
    )
    for role in (0, 1):
        assert torch.allclose(tiled[role], whole[role].repeat(2, 1, 1, 1), atol=1e-3)


def test_a_pass_that_drops_the_patches_fails_the_job(core, host, texts, monkeypatch):
    monkeypatch.setattr(forge.Patcher, "set_model_attn2_output_patch", lambda *_: None)
    with pytest.raises(EraserError, match="never ran"):
        run(core, lambda _: forge.step(host, X, TIMESTEP, texts, [[0]]), [ADA])


def test_a_missing_file_and_a_transformer_are_refused_by_name(core, host):
    with pytest.raises(EraserError, match="'gone' was not found"):
        run(core, print, ["gone"])
    network = type("IntegratedFluxTransformer2DModel", (), {})()
    host.shared.sd_model.original.model = SimpleNamespace(diffusion_model=network)
    with pytest.raises(EraserError, match="FluxTransformer2DModel models are not supported"):
        run(core, print, [ADA])
