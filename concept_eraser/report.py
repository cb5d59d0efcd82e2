"""Says in plain words what a fit or a check found."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from torch import Tensor

from .check.checker import Subject
from .check.verdict import ADVICE, SPILLS, UNCHECKED, UNKNOWN, WEAK, Figures, describe
from .checking import Checked
from .fitting import Fit, Outcome
from .gated.bank import Applied, Bank
from .gated.eraser import Eraser
from .hosts.protocol import Host
from .preview import compare
from .progress import Progress

_BARELY_OPEN = 0.01
_FAULTS = {
    WEAK: "Checked as weak, so the concept may still be drawn",
    SPILLS: "Checked as spills, so other things may be damaged",
    UNKNOWN: "Checked as unknown: the model that it was fitted on did not know the name",
}


def write_report(fit: Fit) -> str:
    count, fitted = len(fit.outcomes), fit.fresh
    rows = fit.shared_rows + sum(outcome.eraser.provenance.rows for outcome in fitted)
    seconds = sum(outcome.seconds or 0 for outcome in fitted)
    cost = (
        f"{len(fitted)} fitted and {count - len(fitted)} reused, by {fit.method}: {rows:,} "
        f"denoiser rows in {seconds:.0f} s."
    )
    if fit.shared_rows:
        cost += f" Later fits on this model reuse {fit.shared_rows:,} of those rows."
    if fit.replay_seconds:
        cost += f" Replays took {fit.replay_seconds:.1f} s of that time."
    verdicts = [eraser.provenance.verdict for eraser in fit.erasers]
    unchecked = "Unchecked: no picture was judged. Use Check Eraser, or the method auto."
    return "\n\n".join(
        [
            f"{_concepts(count)} ({fit.recipe.kind}): {'; '.join(map(str, fit.outcomes))}",
            *map(_paragraph, fit.outcomes.values()),
            *fit.warnings,
            cost,
            unchecked if UNCHECKED in verdicts else _tally(verdicts),
        ]
    )


def write_check_report(checked: Sequence[Checked]) -> str:
    def paragraph(one: Checked) -> str:
        lines = _verdict(one.finding.verdict, one.finding.figures)
        return _listing([one.concept.name, *lines, f"Cost: {one.rows:,} denoiser rows"])

    return "\n\n".join(
        [
            f"{_concepts(len(checked))} checked: {'; '.join(str(one.concept) for one in checked)}",
            *map(paragraph, checked),
            _tally(one.finding.verdict for one in checked),
        ]
    )


def cautions(erasers: Sequence[Eraser], checkpoint: str) -> list[str]:
    """What to tell someone who applies these erasers to this checkpoint."""

    def listed(chosen: Sequence[Eraser]) -> str:
        more = f" and {len(chosen) - 3:,} more" if len(chosen) > 3 else ""
        return "; ".join(eraser.concept.name for eraser in chosen[:3]) + more

    notices = []
    if foreign := [e for e in erasers if e.provenance.checkpoint != checkpoint]:
        notices.append(
            f"Fitted on another checkpoint, and unchecked on this one: {listed(foreign)}. Connect "
            "this model to Check Eraser, or refit with Fit Concept Eraser."
        )
    for verdict, fault in _FAULTS.items():
        if poor := [eraser for eraser in erasers if eraser.provenance.verdict == verdict]:
            notices.append(f"{fault}: {listed(poor)}. {ADVICE[verdict]}")
    if shut := [eraser for eraser in erasers if _barely_opens(eraser)]:
        notices.append(
            f"Unlikely to erase, since the gates barely opened when fitted: {listed(shut)}. "
            "Check the spelling, or refit with another pool or a lower tau1."
        )
    return notices


def before_and_after(host: Host, fit: Fit, progress: Progress) -> list[Tensor]:
    """For the first newly fitted concepts, two latents each: without the erasers, and with."""
    fresh = [(outcome.eraser.concept, fit.recipe) for outcome in fit.fresh]
    return compare(host, Subject(Bank(map(Applied, fit.erasers))), fresh, progress)


def _paragraph(outcome: Outcome) -> str:
    eraser, made = outcome.eraser, outcome.eraser.provenance
    action = "reused" if outcome.seconds is None else "saved as"
    lines = [f"{eraser.concept.name}: {action} {outcome.file}"]
    if outcome.other_loras:
        lines.append(
            "It was fitted and checked with other LoRAs. Use Check Eraser to see that it holds "
            "with these, or turn on refit in Eraser Fit Settings."
        )
    if made.verdict != UNCHECKED:
        lines += _verdict(made.verdict, made.figures)
    if len(made.tried) > 1:
        lines.append(f"Tried: {'; '.join(made.tried)}")
    lines.append(f"Replaced with: {'; '.join(made.mappings) or 'nothing'}")
    lines.append(f"Told apart from: {'; '.join(made.anchors)}")
    if made.coverage is not None:
        lines.append(f"On a new picture of it, its gates opened on {made.coverage:.0%} of tokens.")
    if _barely_opens(eraser):
        lines.append(
            "WARNING: that is too little to expect an erasure. The model may not know this name, "
            "or draws it like the names above. Check the spelling; or, in Eraser Fit Settings, "
            "give a pool of look-alikes that the model knows, or a lower tau1."
        )
    if outcome.seconds is not None:
        lines.append(
            f"Cost: {made.rows:,} denoiser rows in {outcome.seconds:.0f} s ({eraser.method})"
        )
    return _listing(lines)


def _verdict(verdict: str, figures: Figures) -> list[str]:
    advice = [f"What to try: {ADVICE[verdict]}"] if verdict in ADVICE else []
    return [f"Verdict: {describe(verdict, figures)}", *advice]


def _tally(verdicts: Iterable[str]) -> str:
    return f"Verdicts: {', '.join(f'{n:,} {v}' for v, n in Counter(verdicts).most_common())}."


def _concepts(count: int) -> str:
    return f"{count} concept{'s' * (count != 1)}"


def _listing(lines: Sequence[str]) -> str:
    return "\n- ".join(lines)  # A list as plain text and as Markdown, which the editor may show.


def _barely_opens(eraser: Eraser) -> bool:
    made = eraser.provenance
    return made.verdict == UNCHECKED and made.coverage is not None and made.coverage < _BARELY_OPEN
