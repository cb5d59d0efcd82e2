"""From a typed list to eraser files."""

from __future__ import annotations

import time
from collections.abc import Collection, Mapping
from dataclasses import replace

from ..concepts.lists import Concept
from ..concepts.neighbours import Neighbours
from ..concepts.settings import Settings
from ..edits.gated.bank import Bank, BankMember
from ..edits.gated.eraser import Eraser
from ..edits.verdict import UNCHECKED
from ..errors import EraserError
from ..files.cache import FitCache
from ..files.library import Library
from ..models.protocol import Host
from ..progress import Progress, ProgressTracker, Status, no_progress, no_status
from .auto.retries import AutoFitter
from .context import FitContext
from .gloce import fitter as gloce
from .keys import FitKeys
from .paired.fitter import PairedFitter
from .store import Fit as Fit
from .store import FitStore, listed_concepts
from .store import Outcome as Outcome

METHODS = ("auto", "paired", "gloce")


def fit_erasers(
    host: Host,
    library: Library,
    concepts: str,
    kind: str,
    method: str = "auto",
    settings: Settings | None = None,
    size: tuple[int, int] | None = None,
    progress: Progress = no_progress,
    status: Status = no_status,
    only: Collection[Concept] | None = None,
) -> Fit[Eraser]:
    """Give every concept of a list an eraser. `size` is the latent's height and width.

    With `only`, just those of them are fitted, each as it would be with the whole list.
    """
    if method not in METHODS:
        raise EraserError(f"'{method}' is not a fit method. Choose from: {', '.join(METHODS)}.")
    listed, settings = listed_concepts(concepts, kind), settings or Settings()
    tracker = ProgressTracker(progress, status)
    context = FitContext(host, library, listed, kind, settings, size, tracker.advance)
    listed = tuple(concept for concept in listed if only is None or concept in only)
    cache: FitCache[Eraser] = FitCache(library)
    store = FitStore(context, listed, FitKeys(context, method), cache, settings.chosen())
    outcomes = store.outcomes

    paired, started = PairedFitter(context), time.monotonic()
    if waiting := [
        c for c in listed if c not in outcomes or not outcomes[c].eraser.provenance.final
    ]:
        library.require_writable()
        neighbours = context.names.neighbours(waiting, method != "gloce")
        missing = [concept for concept in waiting if concept not in outcomes]
        if method == "gloce":
            tracker.begin("Fitting")
            work = list(neighbours.items())
            fits = gloce.fit_gloce(host, context.recipe, work, tracker, context.cache.get)
        else:
            listing = tracker.each("Fitting", missing, paired.rows)
            fits = (_awaiting(method, paired.fit(c, neighbours[c])) for c in listing)
        for eraser in fits:
            store.save(eraser, started)
            started = time.monotonic()
        if method == "auto":
            _check_and_retry(AutoFitter(context, paired), store, neighbours, tracker)
    return store.fit(method, paired.replay_seconds)


def _awaiting(method: str, eraser: Eraser) -> Eraser:
    """`auto` saves a fit at once, and checks it when the whole list has been fitted."""
    return replace(eraser, provenance=replace(eraser.provenance, final=method != "auto"))


def _check_and_retry(
    auto: AutoFitter,
    store: FitStore[Eraser],
    near: Mapping[Concept, Neighbours],
    tracker: ProgressTracker,
) -> None:
    outcomes = store.outcomes
    unchecked = [c for c in near if outcomes[c].eraser.provenance.verdict == UNCHECKED]
    listed = Bank(BankMember(outcome.eraser) for outcome in outcomes.values())
    for concept in tracker.each("Checking", unchecked, auto.first_rows - auto.paired.rows):
        started = time.monotonic()
        checked = auto.first_check(outcomes[concept].eraser, near[concept], listed)
        store.save(checked, started, concept)
    poor = [concept for concept in near if not outcomes[concept].eraser.provenance.final]
    for concept in tracker.each("Retrying", poor, auto.budget - auto.first_rows):
        started, others = time.monotonic(), [o.eraser for c, o in outcomes.items() if c != concept]
        retried = auto.retry(outcomes[concept].eraser, near[concept], others)
        store.save(retried, started, concept)
