"""The installed package, in a new environment that borrows only its dependencies from this one."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from bench.harness.server import ROOT
from support.command import QUICK
from support.editor import missing


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A copy of git's files as they stand, so that building leaves nothing in the checkout."""
    if not (ROOT / ".git").exists():
        missing("The package is built from a git checkout.")
    copy = tmp_path_factory.mktemp("repository")
    for name in subprocess.check_output(["git", "ls-files"], cwd=ROOT, text=True).splitlines():
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, copy / name)
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    for command in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "Copy"]):
        subprocess.run(["git", *command], cwd=copy, check=True)
    return copy


def test_a_wheel_and_git_install_one_command_that_fits_inspects_and_evaluates(repository, tmp_path):
    venv.create(home := tmp_path / "environment")
    folders = {"base": str(home), "platbase": str(home)}
    scripts, packages = (Path(sysconfig.get_path(n, vars=folders)) for n in ("scripts", "purelib"))
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    offline = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation"]
    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def call(*command):
        return subprocess.check_output(command, cwd=tmp_path, env=clean, text=True)

    def install(source):
        call(scripts / "python", "-m", "pip", "install", "--force-reinstall", *offline, source)
        files = [*(packages / "concept_eraser").rglob("*.*"), *scripts.glob("concept-eraser*")]
        return {path: path.read_bytes() for path in files if path.suffix != ".pyc"}

    call(sys.executable, "-m", "pip", "wheel", *offline, repository)
    assert install(f"git+{repository.as_uri()}") == install(next(tmp_path.glob("*.whl")))
    assert {path.name for path in packages.glob("[a-z]*") if "." not in path.name} == {
        "concept_eraser"
    }
    assert (packages / "concept_eraser" / "py.typed").exists()

    command = scripts / "concept-eraser"
    assert (packages / "concept_eraser" / "looks" / "statistics.safetensors").exists()
    (offline_model := tmp_path / "no-image-model").mkdir()
    blind = "--image-model", offline_model
    call(command, "fit", "demo", "Ada Lune", *QUICK, *blind)
    (card,) = json.loads(call(command, "inspect", "erasers", "--json"))["files"]
    assert card["concepts"][0]["concept"] == "Ada Lune"
    report = json.loads(
        call(command, "evaluate", "demo", "erasers", "--limit", "2", "--json", *blind)
    )
    assert report["sets"][0]["acc_t_before"] == 100
    assert (tmp_path / report["html"]).stat().st_size > 10_000
