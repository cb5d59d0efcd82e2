"""Says in plain words what a fit or a check found."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from torch import Tensor

from ..concepts.efforts import NORMAL
from ..concepts.lists import Concept, abridged
from ..edits.gated.bank import Bank, BankMember
from ..edits.gated.eraser import Eraser
from ..edits.gated.registry import caution_of
from ..edits.notices import barely_opens
from ..edits.sieve.deltas import deltas_of
from ..edits.sieve.sieve import Sieve
from ..edits.verdict import ADVICE, POOR, UNCHECKED, Figures, advice, describe
from ..files.bundles import Bundle
from ..files.header import ERASER, SIEVE
from ..files.lora import Lora
from ..fitting.check.edited_model import EditedModel
from ..fitting.checking import Checked
from ..fitting.method import Method
from ..fitting.registry import DEFAULT_METHOD, methods
from ..fitting.result import Fit, Fitted, Outcome
from ..fitting.syncing import Plan, Synced
from ..models.protocol import Host
from ..progress import Progress
from .preview import compare

_NOTICEABLE_ROUNDING = 0.25


def understood(concepts: Sequence[Concept], kind: str) -> str:
    return f"{_concepts(len(concepts))} ({kind}): {'; '.join(map(str, concepts))}"


def write_plan(plan: Plan) -> str:
    """The list as it was understood, and what will change."""
    by_kind: dict[str, list[Concept]] = defaultdict(list)
    for concept, kind in plan.kinds.items():
        by_kind[kind].append(concept)
    listed = (understood(concepts, kind) for kind, concepts in by_kind.items())
    return "\n\n".join(
        [
            *listed,
            _listing(
                [
                    f"To do in {plan.path.name}",
                    *_changes(plan, "To add", "To fit again", "To remove"),
                ]
            ),
        ]
    )


def write_sync_report(synced: Synced) -> str:
    plan, verdicts = synced.plan, {e.concept.name: e.provenance.verdict for e in synced.erasers}
    has = "now has" if synced.written else "already had"
    title = f"{plan.path.name} {has} {_concepts(len(verdicts))}"
    poor = [f"{name}: {verdict}" for name, verdict in verdicts.items() if verdict in POOR]
    lines = [title, *_changes(plan, "Added", "Fitted again", "Removed"), _tally(verdicts.values())]
    lines += [f"Check these: {'; '.join(poor)}"] * bool(poor)
    behind = (
        f"For {family} it lacks {abridged(names, 10)}. Sync it with a model of that family too."
        for family, names in plan.behind.items()
    )
    return "\n\n".join([_listing(lines), *behind, *synced.warnings])


def _changes(plan: Plan, added: str, refitted: str, removed: str) -> list[str]:
    changes = {
        added: [concept.name for concept in plan.added],
        refitted: [f"{concept.name}, since {why}" for concept, why in plan.refitted.items()],
        removed: plan.removed,
    }
    lines = [f"{verb} ({len(own):,}): {'; '.join(own)}" for verb, own in changes.items() if own]
    return [*lines, f"Kept: {len(plan.kinds) - len(plan.added) - len(plan.refitted):,}"]


def write_report(fit: Fit[Fitted]) -> str:
    count, fitted = len(fit.outcomes), fit.fresh
    rows = fit.shared_rows + sum(outcome.eraser.provenance.rows for outcome in fitted)
    seconds = sum(outcome.seconds or 0 for outcome in fitted)
    cost = (
        f"{len(fitted)} fitted and {count - len(fitted)} reused, by {fit.method}: {rows:,} "
        f"denoiser rows in {fit.cost(rows, seconds)}."
    )
    if fit.shared_rows:
        cost += f" Later fits on this model reuse {fit.shared_rows:,} of those rows."
    if fit.replay_seconds:
        cost += f" Replays took {fit.replay_seconds:.1f} s of that time."
    verdicts = [eraser.provenance.verdict for eraser in fit.erasers]
    sieves = any(isinstance(one, Sieve) for one in fit.erasers)
    method: Method | None = methods(SIEVE if sieves else ERASER).get(fit.method)
    remedy = (
        f"the effort {NORMAL}" if fit.method == DEFAULT_METHOD else f"the method {DEFAULT_METHOD}"
    )
    unchecked = f"Unchecked: no picture was judged. Use Check Eraser, or {remedy}."
    return "\n\n".join(
        [
            understood(list(fit.outcomes), fit.recipe.kind),
            *(_paragraph(fit, outcome, method) for outcome in fit.outcomes.values()),
            *fit.warnings,
            cost,
            unchecked if UNCHECKED in verdicts else _tally(verdicts),
        ]
    )


def write_check_report(checked: Sequence[Checked]) -> str:
    def paragraph(one: Checked) -> str:
        lines = _verdict(one.finding.verdict, one.finding.figures, one.finding.also_hit)
        return _listing([one.concept.name, *lines, f"Cost: {one.rows:,} denoiser rows"])

    return "\n\n".join(
        [
            f"{_concepts(len(checked))} checked: {'; '.join(str(one.concept) for one in checked)}",
            *map(paragraph, checked),
            _tally(one.finding.verdict for one in checked),
        ]
    )


def write_export_report(lora: Lora, path: Path, nodes: bool = True) -> str:
    place = f"{path.name} in the LoRA folder" if nodes else path
    lines = [
        f"Saved as {place}: {path.stat().st_size / 1e6:.2f} MB",
        f"It leaves out {lora.error:.1%} of the edit's norm."
        + " Check it with Check Eraser." * nodes
        if lora.error
        else "It is exact.",
        "Load it at strength 1. It has no trigger word.",
    ]
    if lora.dense:
        lines.append(
            "It holds whole matrices, which some programs cannot load. A rank avoids that."
        )
    return _listing(lines)


def write_bundle_report(bundles: Sequence[Bundle]) -> str:
    def paragraph(file: str, erasers: Sequence[Eraser]) -> str:
        lines = [
            f"{_concepts(len(erasers))} in {file}",
            _tally(e.provenance.verdict for e in erasers),
        ]
        typed = {name for e in erasers for name, v in e.provenance.settings.items() if v == str(v)}
        if typed:
            lines.append(f"It carries the text of these settings: {', '.join(sorted(typed))}.")
        return _listing(lines)

    return "\n\n".join(paragraph(*bundle) for bundle in bundles)


def sieves_left_out(names: Sequence[str]) -> str:
    return f"{len(names):,} left out, as a bundle holds no sieves: {abridged(names, 5)}."


def rounding_caution(noise: float) -> list[str]:
    """`noise` is what rounding the merged weights adds, as a multiple of the edit."""
    if noise < _NOTICEABLE_ROUNDING:
        return []
    return [
        f"This model's weights are too coarse for so small an edit: rounding adds {noise:.0%} of "
        "its size as noise, so it may not survive, here or in a saved checkpoint. Load the model "
        "in fp16, or connect this model to Check Eraser."
    ]


def before_and_after(host: Host, fit: Fit[Fitted], progress: Progress) -> list[Tensor]:
    """For the first newly fitted concepts, two latents each: without the erasers, and with."""
    fresh = [(outcome.eraser.concept, fit.recipe) for outcome in fit.fresh]
    if not fresh:
        return []
    gated = [BankMember(eraser) for eraser in fit.erasers if isinstance(eraser, Eraser)]
    sieves = [sieve for sieve in fit.erasers if isinstance(sieve, Sieve)]
    edited = EditedModel.of(host, Bank(gated), deltas_of(sieves, host.weights()) if sieves else {})
    return compare(host, edited, fresh, progress)


def _paragraph(fit: Fit[Fitted], outcome: Outcome[Fitted], method: Method | None) -> str:
    eraser, made = outcome.eraser, outcome.eraser.provenance
    action = "reused" if outcome.seconds is None else "saved as"
    lines = [f"{eraser.concept.name}: {action} {outcome.file}"]
    if outcome.other_loras:
        lines.append(
            "It was fitted and checked with other LoRAs. Use Check Eraser to see that it holds "
            "with these, or turn on refit in Eraser Fit Settings."
        )
    if made.verdict != UNCHECKED:
        lines += _verdict(made.verdict, made.figures, made.also_hit, made.tried)
    if caution := caution_of(eraser):
        lines.append(f"{caution.headline}.")
    if len(made.tried) > 1 or (made.tried and isinstance(eraser, Sieve)):
        lines.append(f"Tried: {'; '.join(made.tried)}")
    if made.mappings or made.anchors:
        lines.append(f"Replaced with: {'; '.join(made.mappings) or 'nothing'}")
    if made.leaks:
        lines.append(f"Also erased, since the model takes them for it: {'; '.join(made.leaks)}")
    if made.embeddings:
        lines.append(
            f"Embeddings that a search found to bring it back, and closed: {made.embeddings}"
        )
    if made.anchors:
        lines.append(f"Told apart from: {'; '.join(made.anchors)}")
    if isinstance(eraser, Sieve):
        edited = f"{len(eraser.layers)} layers, {eraser.columns:g}% of their columns"
        lines.append(f"Edits: {edited}, lambda {eraser.scale:.3g}")
    if made.verdict == UNCHECKED and method and method.if_unchecked:
        lines.append(method.if_unchecked)
    if made.coverage is not None:
        lines.append(f"On a new picture of it, its gates opened on {made.coverage:.0%} of tokens.")
    if barely_opens(eraser):
        lines.append(
            "WARNING: that is too little to expect an erasure. The model may not know this name, "
            "or draws it like the names above. Check the spelling; or, in Eraser Fit Settings, "
            "give a pool of look-alikes that the model knows, or a lower tau1."
        )
    if outcome.seconds is not None:
        lines.append(f"Cost: {fit.cost(made.rows, outcome.seconds)} ({eraser.method})")
    return _listing(lines)


def _verdict(
    verdict: str, figures: Figures, also_hit: Sequence[str], tried: Sequence[str] = ()
) -> list[str]:
    untried = [f"What to try: {advice(verdict, tried)}"] if verdict in ADVICE else []
    return [f"Verdict: {describe(verdict, figures, also_hit)}", *untried]


def _tally(verdicts: Iterable[str]) -> str:
    return f"Verdicts: {', '.join(f'{n:,} {v}' for v, n in Counter(verdicts).most_common())}."


def _concepts(count: int) -> str:
    return f"{count} concept{'s' * (count != 1)}"


def _listing(lines: Sequence[str]) -> str:
    return "\n- ".join(lines)  # A list as plain text and as Markdown, which the editor may show.
