"""install.py and run.py, as a user or a host starts them."""

import os
import shutil
import subprocess
import sys

import pytest

from bench.harness.server import ROOT, comfyui_path


def run(*arguments, **environment):
    command = [sys.executable, *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


@pytest.mark.parametrize("plugins", ["custom_nodes", "extensions"])
def test_install_makes_the_library_and_is_safe_to_repeat(tmp_path, plugins):
    pack = tmp_path / plugins / "any name"
    pack.mkdir(parents=True)
    script = shutil.copy(ROOT / "install.py", pack)
    assert run(script).returncode == 0
    kept = tmp_path / "models" / "erasers" / "mine.safetensors"
    kept.write_text("mine")
    assert run(script).returncode == 0
    assert kept.read_text() == "mine"


def test_install_names_what_the_wrong_python_lacks(tmp_path):
    result = run("-S", shutil.copy(ROOT / "install.py", tmp_path))
    assert result.returncode == 1
    assert "torch 2.1 or newer is missing" in result.stdout


def test_run_refuses_bad_input_before_it_downloads_anything(tmp_path):
    script = shutil.copy(ROOT / "run.py", tmp_path)
    assert "is not a command" in run("-S", script, "bench", "nothing").stderr
    assert "does not hold ComfyUI" in run("-S", script, "demo", COMFYUI_PATH=str(tmp_path)).stderr
    assert not (tmp_path / ".runtime").exists()


def test_the_core_imports_without_a_host():
    modules = "concept_eraser.reports.report, concept_eraser.reports.heatmap.drawing"
    code = (
        f"import sys; sys.path.append(sys.argv[1]); import {modules}; print('comfy' in sys.modules)"
    )
    assert run("-I", "-c", code, ROOT).stdout.strip() == "False"


LOAD_THE_PACK = """
import asyncio, sys
from pathlib import Path
pack, comfyui, base = sys.argv[1:]
sys.argv[1:] = ["--cpu", "--base-directory", base]
sys.path.insert(0, comfyui)
import comfy.options
comfy.options.enable_args_parsing()
import utils.install_util, nodes, torch

def functions():
    owners = [m for name, m in sys.modules.items() if name.startswith(("comfy.", "torch.nn."))]
    owners += [c for m in owners for c in vars(m).values() if isinstance(c, type)]
    return {(id(o), name): v for o in owners for name, v in vars(o).items() if callable(v)}

before = functions()
assert asyncio.run(nodes.load_custom_node(pack)) and "ConceptEraserFit" in nodes.NODE_CLASS_MAPPINGS
after, hooks = functions(), torch.nn.modules.module
assert len(before) > 1000 and all(after[key] is value for key, value in before.items())
assert not hooks._global_forward_hooks and not hooks._global_forward_pre_hooks
"""


def test_an_installed_but_unused_pack_replaces_nothing_in_the_host(tmp_path):
    result = run("-I", "-c", LOAD_THE_PACK, ROOT, comfyui_path(), tmp_path)
    assert result.returncode == 0, result.stderr
