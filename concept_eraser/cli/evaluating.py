"""`evaluate`."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from ..api import Edit, load
from ..concepts.lists import abridged, parse_concepts
from ..concepts.prompt_files import read_prompts
from ..demo import judge, world
from ..edits.verdict import POOR as POOR_VERDICTS
from ..errors import EraserError
from ..evaluation import metrics, protocols, recognisers
from ..evaluation.drawing import Sampling
from ..evaluation.evaluation import Evaluation, never_seen
from ..evaluation.page import write_report
from ..files.library import Library
from ..hosts.diffusers.backbones import backbone_of
from .arguments import METRICS
from .result import DONE, POOR, CommandResult
from .shared import listed_in, open_model, progress_bar, say


def run_evaluate(arguments: Namespace) -> CommandResult:
    # Whatever can be wrong is found before the first picture, since a run may take hours.
    load(*arguments.files)
    kept = [*parse_concepts(arguments.keep, "--keep")]
    kept += listed_in(arguments.keep_list).concepts if arguments.keep_list else ()
    from_files, real = _prompt_sets(arguments), _real_pictures(arguments)
    Library(arguments.out).require_writable()
    pipeline = open_model(arguments)
    model = backbone_of(pipeline)
    edit = Edit.of(model, arguments.files, arguments.strength)
    demo = model.architecture.family == "demo"
    for notice in edit.notices:
        say(notice)

    erased = list({one.concept.name: one for one in edit.fitted}.values())
    only_explicit = all(one.kind == "explicit" for one in erased)
    name = arguments.recogniser or ("nudenet" if only_explicit else "demo" if demo else "clip")
    wanted = arguments.metrics if arguments.metrics is not None else () if demo else METRICS
    if real and not {"fid", "kid"}.intersection(wanted):
        raise EraserError("--real-pictures is only for FID and KID. Add fid or kid to --metrics.")
    known = {"style": list(world.STYLES), "object": list(world.OBJECTS)} if demo else {}
    plan = protocols.plan(
        erased, [c.name for c in kept], arguments.seeds, arguments.compounds, known
    )
    sets = [replace(s, cases=s.cases[: arguments.limit]) for s in (*plan.sets, *from_files)]
    clip = metrics.lazy_clip(arguments.clip_model, model.device)
    sampling = Sampling.of(model, arguments.batch, arguments.size, arguments.steps, arguments.cfg)
    measures = metrics.Metrics(wanted, clip, model.device)
    recogniser = judge.as_recogniser if name == "demo" else recognisers.named(name, clip)
    evaluation = Evaluation(
        model, edit, sampling, measures, recogniser, plan.names, recognisers.NudeNet()
    )
    with progress_bar() as watching:
        results = evaluation.run(sets, real, **watching)

    unmeasured = never_seen([one.concept.name for one in erased], results)
    notices = [*edit.notices, *plan.notices]
    if unmeasured:
        why = "since the recogniser never saw them in the unedited model's pictures"
        notices.append(f"Not measurable, {why}: {abridged(unmeasured, 40)}.")
    about = {
        "model": Path(arguments.model).name if Path(arguments.model).exists() else arguments.model,
        "family": model.architecture.family,
        "erased": [one.concept.name for one in erased],
        "kept": plan.kept,
        "strength": arguments.strength,
        "recogniser": name,
        "steps": evaluation.sampling.steps,
        "cfg": evaluation.sampling.cfg,
        "scheduler": type(pipeline.scheduler).__name__,
        "not_measurable": unmeasured,
        "notices": notices,
    }
    data, summary, paths = write_report(arguments.out, about, results)
    files = {"html": str(paths[0]), "json": str(paths[1])}
    text = "\n\n".join([summary, *notices[-1:] * bool(unmeasured), f"The report is {paths[0]}"])
    poor = unmeasured or any(one.provenance.verdict in POOR_VERDICTS for one in edit.fitted)
    return CommandResult(data | files, text, POOR if poor else DONE)


def _prompt_sets(arguments: Namespace) -> list[protocols.PromptSet]:
    sets = []
    for path, role in [
        (arguments.captions, "captions"),
        *((p, "nudity") for p in arguments.nudity),
    ]:
        if path:
            cases, column = read_prompts(path, arguments.column)
            blank = sum(not case.prompt for case in cases)
            say(
                f"{path.name}: {len(cases):,} prompts"
                + f", {blank:,} of them blank" * bool(blank)
                + f", from its column {column}" * bool(column)
            )
            if arguments.cfg is not None:
                cases = [case._replace(cfg=None) for case in cases]
            sets.append(protocols.PromptSet(path.name, role, cases))
    return sets


def _real_pictures(arguments: Namespace) -> list[Path]:
    if not (folder := arguments.real_pictures):
        return []
    if not arguments.captions:
        raise EraserError(
            "--real-pictures needs --captions, whose pictures they are compared with."
        )
    kinds = (".jpg", ".jpeg", ".png", ".webp")
    paths = sorted(path for path in folder.glob("*") if path.suffix.lower() in kinds)
    if len(paths := [path for path in paths if not path.name.startswith(".")]) < 2:
        raise EraserError(f"'{folder}' is not a folder of at least two JPEG, PNG or WebP files.")
    return paths[: arguments.limit and max(arguments.limit, 2)]
