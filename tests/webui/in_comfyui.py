"""ComfyUI's side of test_fitting.py: `python in_comfyui.py FOLDER`, in ComfyUI's environment."""

import sys
from pathlib import Path

import torch
from safetensors.torch import save_file

sys.path.append(str(Path(__file__).parents[2]))

from bench.harness.server import comfyui_path
from concept_eraser.concepts.settings import Settings
from concept_eraser.demo.world import STYLES
from concept_eraser.edits.gated.bank import Bank, BankMember
from concept_eraser.edits.sieve.deltas import deltas_of
from concept_eraser.files.library import Library, read_fitted
from concept_eraser.fitting.driver import fit_erasers
from concept_eraser.hosts.comfyui.boot import boot

POOL = ", ".join(STYLES)


def outputs(host, library):
    """For one input: each file's edited layer outputs and prediction, and the unedited ones."""
    found, prompts = {}, [host.encode("a box by Ada Lune, Cy Verlo, Bo Marsh")]
    x = torch.linspace(0, 4000, 4 * 24 * 24).sin().view(1, 4, 24, 24) * 3
    for name in ["none", *library.files()]:
        fitted = [] if name == "none" else read_fitted(library.files()[name])
        erasers, sieves = ([], fitted) if ".sieve." in name else (fitted, [])

        def hook(tokens, site, name=name, bank=Bank(map(BankMember, erasers))):  # noqa: B008
            found[f"{name}/{site.layer}"] = edited = bank(tokens, site).contiguous()
            return edited.clone()

        with host.with_deltas(deltas_of(sieves, host.weights())).running((24, 24), hook) as denoise:
            found[f"{name}/clean"] = denoise(x, host.sigmas(4)[1], prompts, True).contiguous()
    return found


if __name__ == "__main__":
    boot(comfyui_path(), "--cpu")
    from concept_eraser.demo.model import load
    from concept_eraser.hosts.comfyui.host import ComfyHost

    host, library = ComfyHost(*load()[:2]), Library(Path(sys.argv[1]))
    fit_erasers(host, library, "Bo Marsh", "style", "paired", Settings(pool=POOL), (16, 16))
    with torch.no_grad():
        save_file(outputs(host, library), library.home.with_name("outputs"))
