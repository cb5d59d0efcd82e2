"""The pack in the graph editor: the published archive, in a clean host, on two frontends."""

from dataclasses import replace

import pytest
from playwright.sync_api import expect
from safetensors.torch import save

from bench.harness.server import ROOT
from concept_eraser.files.credits import Credits
from concept_eraser.files.format import encode, load
from concept_eraser.hosts.comfyui.layers import Layers
from support.archive import published_files
from support.editor import Editor, chromium, missing
from support.erasers import random_eraser
from support.gloce import authors_tensors
from support.servers import server_in

NEWEST = ROOT / ".runtime/frontend/comfyui_frontend_package/static"
SHIPPED = ROOT / "models/erasers/demo"
MARKUP = '<img src=x onerror="window.marked=1"><b>'

expect.set_options(timeout=30_000)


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


@pytest.fixture(scope="module")
def demo_erasers():
    return [load(path)[0] for path in sorted(SHIPPED.iterdir())]


def applying(editor):
    """A graph that draws Ada Lune's style through Apply, and that node."""
    editor.load("erase-a-style-demo.json")
    kept = {2, 5, 7, 8, 9, 13, 14, 15}
    script = (
        "(kept) => [...app.graph.nodes].forEach((n) => kept.includes(+n.id) || app.graph.remove(n))"
    )
    editor.page.evaluate(script, list(kept))
    return editor.ids("ConceptEraserApply")[0]


@pytest.mark.parametrize(
    "path", sorted((ROOT / "example_workflows").iterdir()), ids=lambda p: p.stem
)
def test_an_example_opens_whole_and_keeps_its_values_when_saved_and_reloaded(editor, path):
    editor.load(path.name)
    known = "app.graph.nodes.every((n) => LiteGraph.registered_node_types[n.type])"
    assert editor.page.evaluate(known)
    (user,) = editor.ids("ConceptEraserApply") + editor.ids("ConceptSieveMerge")
    editor.set(user, strength=0.65, switched_off='"Tyler, the Creator"')
    prompt, saved = editor.prompt(), editor.saved()
    editor.clear()
    editor.load(saved)
    assert editor.prompt() == prompt and prompt[user]["inputs"]["strength"] == 0.65
    assert not {"card", "report", "explorer"} & {
        n for node in prompt.values() for n in node["inputs"]
    }


def test_a_notice_that_an_old_workflow_saved_switches_nothing_off(editor):
    apply = editor.add("ConceptEraserApply")
    saved = editor.saved()
    saved["nodes"][0].pop("widgets_values_named", None)  # Only newer editors write it.
    notice = "Fitted on another checkpoint, and unchecked on this one: Van Gogh; Monet; Klimt."
    for values in ["demo/", 0.5], ["demo/", 0.5, notice]:
        saved["nodes"][0]["widgets_values"] = values
        editor.load(saved)
        expected = {"eraser_name": "demo/", "strength": 0.5, "switched_off": ""}
        assert editor.prompt()[apply]["inputs"] == expected


def test_the_demo_reports_lists_its_new_file_and_can_be_explored(editor):
    editor.load("erase-a-style-demo.json")
    (fit,), (apply,) = editor.ids("ConceptEraserFit"), editor.ids("ConceptEraserApply")
    editor.run()
    expect(editor.part(fit, "report")).to_contain_text("Verdict: erased", timeout=300_000)
    card = editor.part(apply, "card")
    expect(card).to_contain_text("gates opened for Ada Lune")

    new = "ada-lune.demo.safetensors"
    editor.wait_for(apply, "eraser_name", "widget.options.values.includes(value)", new)
    editor.set(apply, eraser_name=new)
    for fact in ("Ada Lune", "the demo model", "paired", "erased"):
        expect(card.locator(".ce-row").first).to_contain_text(fact)
    expect(card.locator("img")).to_have_js_property("naturalWidth", 384)
    expect(card.locator("details")).to_contain_text("pool: Ada Lune, Bo Marsh")

    erased, kept = editor.ids("ConceptEraserHeatmap")
    expect(editor.part(kept, "explorer")).to_contain_text("Ada Lune: 0%")
    explorer, views = editor.part(erased, "explorer"), set()
    for change in [
        lambda: explorer.get_by_label("Concept").select_option(label="Ada Lune"),
        lambda: explorer.get_by_label("Step").fill("11"),
        lambda: explorer.get_by_label("Layer").select_option(index=7),
    ]:
        change()
        views.add(explorer.locator("canvas").evaluate("(canvas) => canvas.toDataURL()"))
    assert len(views) == 3
    expect(explorer).to_contain_text("Step 12, noise")


def test_a_dropped_bundle_is_picked_and_its_boxes_switch_concepts_off(editor, demo_erasers, demo):
    marked = random_eraser(
        MARKUP, Layers.of(demo[0]).architecture, {"threshold": 2, "edit_rank": 60}
    )
    erasers = [*demo_erasers, marked, *[marked] * 4]
    data = encode(erasers, Credits("Stripes", MARKUP, "CC0-1.0", MARKUP))
    assert len(data) > 2**20  # This server's limit for a request.
    apply = applying(editor)
    editor.drop({"My list.safetensors": data}, editor.focus(apply))
    editor.wait_for(apply, "eraser_name", "widget.value === value", "My list.safetensors")
    card = editor.part(apply, "card")
    expect(card).to_contain_text(f"by {MARKUP} · CC0-1.0")
    editor.run()
    expect(card).to_contain_text("gates opened for Ada Lune")

    card.locator("label", has_text="Ada Lune").get_by_role("checkbox").uncheck()
    assert editor.prompt()[apply]["inputs"]["switched_off"] == '"Ada Lune"'
    editor.run()
    expect(card.locator(".ce-gates")).not_to_contain_text("Ada Lune")
    editor.errors = [error for error in editor.errors if "status of 413" not in error]


def test_a_file_from_another_checkpoint_offers_check_and_refit(editor, demo_erasers):
    settings = {"pool": "Bo Marsh, Cy Verlo", "steps": 2, "pictures": 1, "tau1": 1.5}
    made = replace(demo_erasers[0].provenance, checkpoint="other", settings=settings, size=(16, 24))
    apply = applying(editor)
    skip = editor.add("CLIPSetLastLayer", -500, clip=["2", 1])
    rewire = "([a, b]) => app.graph.getNodeById(a).connect(0, app.graph.getNodeById(b), 'clip')"
    for encoder in editor.ids("CLIPTextEncode"):
        editor.page.evaluate(rewire, [skip, encoder])
    card = editor.part(apply, "card")
    editor.drop({"theirs.safetensors": encode([replace(demo_erasers[0], provenance=made)])}, card)
    editor.wait_for(apply, "eraser_name", "widget.value === value", "theirs.safetensors")
    editor.run()
    expect(card).to_contain_text("Fitted on another checkpoint")

    card.get_by_role("button", name="Check").click()
    (check,) = editor.ids("ConceptEraserCheck")
    inputs = editor.prompt()[check]["inputs"]
    assert (inputs["model"], inputs["clip"]) == ([apply, 0], [skip, 0])
    editor.page.evaluate("(id) => app.graph.remove(app.graph.getNodeById(id))", check)

    editor.part(apply, "card").get_by_role("button", name="Refit").click()
    (fit,) = editor.ids("ConceptEraserFit")
    assert editor.prompt()[apply]["inputs"]["eraser"] == [fit, 0]
    assert "saved as" in editor.run()[fit]["report"][0]
    newest = max(editor.server.erasers.glob("ada-lune*"), key=lambda path: path.stat().st_mtime)
    (refitted,) = load(newest)
    assert (refitted.provenance.settings, refitted.provenance.size) == (settings, (16, 24))
    expect(editor.part(apply, "card")).not_to_contain_text("another checkpoint")


def test_the_panel_imports_searches_filters_adds_and_downloads(editor):
    data = encode([random_eraser("Paul Cézanne")], Credits(author=MARKUP))
    (editor.server.erasers / "broken.safetensors").write_bytes(data[:-9])
    with editor.panel() as panel:
        items = panel.locator(".ce-item")
        expect(items.filter(has_text="broken")).to_contain_text("truncated")
        editor.drop({"model.pt": b"PK\x03\x04" + bytes(20), "paul.safetensors": data}, panel)
        expect(editor.page.get_by_text("pickle or zip file").first).to_be_visible()
        panel.get_by_label("Search").fill("cezanne")
        expect(items).to_have_count(1)
        expect(items).to_contain_text(f"by {MARKUP}")
        with editor.page.expect_download() as download:
            items.get_by_text("Download").click()
        assert download.value.path().read_bytes() == data
        items.get_by_text("Add to graph").click()
        (node,) = editor.prompt().values()
        assert node["inputs"]["eraser_name"] == "paul.safetensors"

        panel.get_by_label("Family").select_option("the demo model")
        expect(items).to_have_count(0)
        panel.get_by_label("Search").fill("verlo demo/")
        expect(items).to_have_count(1)
        panel.get_by_label("Family").select_option("")

        editor.drop({"ckpt.safetensors": save(authors_tensors())}, panel)
        dialog = editor.page.locator(".ce-dialog")
        dialog.get_by_label("Concept").fill("teapot")
        dialog.get_by_label("Kind").select_option("object")
        for family in ("sdxl", "demo"):
            dialog.get_by_label("Model family").select_option(family)
            dialog.get_by_role("button", name="Import").click()
            if family == "sdxl":
                expect(dialog).to_contain_text("but SDXL has 70")
        expect(dialog).to_have_count(0)
        panel.get_by_label("Search").fill("")
        panel.get_by_label("Kind").select_option("object")
        expect(items).to_have_count(1)
        expect(items).to_contain_text("teapot.demo.safetensors")
        panel.get_by_label("Kind").select_option("")


def test_a_list_file_fills_fit_and_an_unclear_column_is_asked_for(editor):
    fit = editor.add("ConceptEraserFit")
    table = 'My list\r\nID;Name\r\n1;Ada Lune\r\n2;"Marsh, Bo"\r\n'.encode("utf-16")
    editor.drop({"list.csv": table}, editor.focus(fit))
    editor.wait_for(fit, "concepts", "widget.value === value", 'Ada Lune\n"Marsh, Bo"')
    editor.drop({"list.csv": b"red,apple\nblue,box\n"}, editor.part(fit, "concepts"))
    dialog = editor.page.locator(".ce-dialog")
    dialog.get_by_label("Column").select_option("2: apple")
    dialog.get_by_role("button", name="Import").click()
    editor.wait_for(fit, "concepts", "widget.value === value", "apple\nbox")


def test_every_node_has_a_help_page_that_names_its_inputs(editor):
    nodes = {
        n: i for n, i in editor.server.request("/object_info").items() if n.startswith("Concept")
    }
    assert len(nodes) == len(list((ROOT / "js/docs").iterdir())) > 10
    for name, info in nodes.items():
        page = editor.page.request.get(
            f"{editor.server.url}/extensions/concept-eraser/docs/{name}.md"
        )
        inputs = {n for group in ("required", "optional") for n in info["input"].get(group, ())}
        assert page.text().startswith(f"# {info['display_name']}\n")
        assert not [n for n in inputs - {"model", "clip"} if f"`{n}`" not in page.text()], name
