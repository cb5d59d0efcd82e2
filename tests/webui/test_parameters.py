"""Infotext, pasting it back, X/Y/Z axes and cards."""

import copy
from dataclasses import replace

from concept_eraser.concepts.lists import Concept
from concept_eraser.files.bundles import save_bundles
from concept_eraser.files.credits import Credits
from concept_eraser.files.format import load
from pictures import ADA, CY, PROMPT, same, showing


def test_infotext_names_each_file_and_its_hash_and_pastes_back(core, library):
    from concept_eraser.webui import infotext
    from concept_eraser.webui.request import Choices

    p = core.job(PROMPT + "<eraser:cy-verlo>", [ADA], 0.8, steps=1)
    core.run(p)
    written = p.extra_generation_params
    hashes = dict(entry.split(": ") for entry in written["Eraser hashes"].split(" | "))
    assert hashes.keys() == {ADA, CY} and len({*hashes.values()}) == 2
    assert infotext.read(written, library) == Choices([ADA], 0.8, [])
    (library.home / ADA).rename(library.home / "renamed, again.safetensors")
    assert infotext.read(written, library).erasers == ["renamed, again.safetensors"]
    assert infotext.read({"Steps": "20", "Eraser strength": "?"}, library) == Choices([], 1, [])


def test_an_axis_varies_its_own_cell_alone(core):
    axes = {axis.label.partition("] ")[2]: axis for axis in core.axes.axis_options}
    assert axes["Eraser"].choices() == ["None", ADA, CY]
    p, cells = core.job(PROMPT, [CY], 1), []
    for name, strength in [(ADA, 1), (ADA, 0.5), ("None", 1)]:
        cell = copy.copy(p)
        axes["Eraser"].apply(cell, name, [])
        axes["Eraser strength"].apply(cell, strength, [])
        cells.append((core.run(cell).images, dict(cell.extra_generation_params)))
    for (images, written), args in zip(cells, [([ADA], 1), ([ADA], 0.5), ([], 1)], strict=True):
        assert same(images, core.draw(PROMPT, *args))
        assert written.get("Erasers") == next(iter(args[0]), None)


def test_a_cards_tag_applies_its_file_and_its_words_are_not_markup(core, library):
    (ada,), (cy,) = load(library.home / ADA), load(library.home / CY)
    marked = replace(cy, concept=Concept(("<b>Cy</b>",)))
    save_bundles(library, [ada, marked], Credits(title="My list"))
    (library.home / "broken.safetensors").write_text("broken")
    items = {item["name"]: item for item in core.modules.ui_extra_networks.pages[-1].list_items()}
    assert items.keys() == {"ada-lune.demo", "cy-verlo.demo", "my-list.demo"}
    card = items["my-list.demo"]
    assert "&lt;b&gt;Cy" in card["description"] and "<b>" not in str(card)
    assert showing("Ada Lune", core.draw(PROMPT + card["prompt"].strip("'"))) == 0
