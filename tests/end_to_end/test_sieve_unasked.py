"""The demo model's signature, which it draws in a third of its pictures without being asked."""

from bench.harness.compounds import KINDS
from bench.harness.edits import merge_sieves
from concept_eraser.concepts.settings import Settings
from concept_eraser.fitting.driver import fit_sieves
from concept_eraser.fitting.training.calibration import BUDGET
from concept_eraser.hosts.comfyui.host import ComfyHost
from concept_eraser.reports.report import write_report
from support.sampling import SMALLER, count_showing, sample


def test_a_sieve_removes_it_from_prompts_that_never_name_it_at_cfg_1(demo, library, warm):
    model, clip, _ = demo
    settings = Settings(pool=", ".join(KINDS))
    host = ComfyHost(model, clip)
    fit = fit_sieves(host, library, "signature", "object", settings=settings, size=SMALLER)
    made = fit.erasers[0].provenance
    # Below the model's own size, the probe's few mistakes decide between erased and weak.
    assert made.verdict in ("erased", "weak") and made.rows <= BUDGET
    assert made.figures["unasked_before"] > max(0.1, 2 * made.figures["unasked"])
    assert "Prompts that do not name it drew it in" in write_report(fit)

    before, after = (
        sample(each, clip, "one lemon, Emil Tarn", batch=40, steps=8, cfg=1.0)
        for each in (model, merge_sieves(model, fit.erasers))
    )
    assert count_showing("signature", before) >= 5
    assert count_showing("signature", after) <= 1
    for kept in ("lemon", "Emil Tarn"):
        assert count_showing(kept, after) >= count_showing(kept, before) - 3
