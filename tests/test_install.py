"""install.py and run.py, as a user or a host starts them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def run(*arguments, **environment):
    command = [sys.executable, *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def test_install_makes_the_library_and_is_safe_to_repeat(tmp_path):
    pack = tmp_path / "custom_nodes" / "any name"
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
    modules = "concept_eraser.report, concept_eraser.heatmap.drawing"
    code = (
        f"import sys; sys.path.append(sys.argv[1]); import {modules}; print('comfy' in sys.modules)"
    )
    assert run("-I", "-c", code, ROOT).stdout.strip() == "False"
