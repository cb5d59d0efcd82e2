"""The published archive in a clean host, open in Chromium on each of two frontends."""

import pytest

from bench.harness.server import ROOT
from support.archive import published_files
from support.editor import Editor, chromium, missing
from support.servers import server_in

NEWEST = ROOT / ".runtime/frontend/comfyui_frontend_package/static"


@pytest.fixture(scope="module", params=["bundled", "newest"])
def opened(request, tmp_path_factory, run_cache):
    if request.param == "newest" and not NEWEST.is_dir():
        missing("The newest frontend is not installed: start the tests with run.py.")
    flags = ["--front-end-root", str(NEWEST)] * (request.param == "newest")
    flags += ["--max-upload-size", "1"]
    host = server_in(tmp_path_factory.mktemp("editor"), run_cache, *flags, files=published_files())
    with chromium() as browser, host:
        yield Editor(browser, host)


@pytest.fixture
def editor(opened):
    opened.clear()
    yield opened
    errors, opened.errors = opened.errors, []
    assert not errors
    assert not opened.page.evaluate("window.marked")
