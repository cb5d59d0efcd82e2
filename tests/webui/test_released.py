"""What API calls, saved pictures and settings of the released extension depend on."""

from pictures import ADA, CY, PROMPT


def test_the_apis_arguments_keep_their_title_and_order(core):
    from concept_eraser.webui.accordion import TITLE
    from concept_eraser.webui.request import Choices

    released = {"erasers": (), "eraser_strength": 1, "sieves": (), "sieve_strength": 1}
    released |= {"columns": 0, "switched_off": "", "heatmap": False}
    assert list(Choices()._asdict().items())[: len(released)] == list(released.items())
    assert TITLE == "Concept Eraser"


def test_tags_settings_and_infotext_keep_their_names(core):
    core.modules.shared.opts.data["concept_eraser_always_on"] = [CY]
    p = core.job(f"{PROMPT} <eraser:ada-lune:0.5>", [ADA], 0.8, [], 1, 0, "Bo Marsh", steps=1)
    core.run(p)
    written = dict(p.extra_generation_params)
    assert [entry.split(": ")[0] for entry in written["Eraser hashes"].split(" | ")] == [ADA, CY]
    assert written.items() >= {
        ("Erasers", ADA),
        ("Eraser strength", "0.8"),
        ("Erasers switched off", "Bo Marsh"),
        ("Erasers always on", CY),
    }


def test_a_sieves_infotext_pastes_back(core, library):
    from concept_eraser.webui import infotext

    saved = {"Sieves": "a | b", "Sieve strength": "2", "Sieve columns": "40"}
    assert infotext.read(saved, library)[2:5] == (["a", "b"], 2, 40)


def test_the_axes_keep_their_labels(core):
    names = ["Eraser", "Eraser strength", "Sieve", "Sieve strength", "Sieve columns"]
    assert {f"[Concept Eraser] {n}" for n in names} <= {a.label for a in core.axes.axis_options}
