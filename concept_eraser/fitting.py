"""From a typed list to eraser files."""

from __future__ import annotations

import time
from collections.abc import Collection

from .auto import AutoFitter
from .concepts.lists import Concept
from .concepts.settings import Settings
from .errors import EraserError
from .files.cache import FitCache
from .files.library import Library
from .gated import gloce
from .gated.eraser import Eraser
from .gated.paired import PairedFitter
from .hosts.protocol import Host
from .keys import Keys
from .ledger import Fit as Fit
from .ledger import Ledger, listed_concepts
from .ledger import Outcome as Outcome
from .progress import Agenda, Progress, Status, no_progress, no_status
from .survey import Survey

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
    agenda = Agenda(progress, status)
    survey = Survey.of(host, library, listed, kind, settings, size, agenda.advance)
    listed = tuple(concept for concept in listed if only is None or concept in only)
    cache: FitCache[Eraser] = FitCache(library)
    ledger = Ledger(survey, listed, Keys(survey, method), cache, settings.chosen())
    outcomes = ledger.outcomes

    def unfinished() -> list[Concept]:
        return [c for c in listed if c not in outcomes or not outcomes[c].eraser.provenance.final]

    paired, started = PairedFitter(survey), time.monotonic()
    if waiting := unfinished():
        library.require_writable()
        neighbours = dict(zip(waiting, survey.neighbours(waiting, method != "gloce"), strict=True))
        missing = [concept for concept in waiting if concept not in outcomes]
        if method == "gloce":
            agenda.begin("Fitting")
            work = list(neighbours.items())
            fits = gloce.fit_gloce(host, survey.recipe, work, agenda, survey.shared)
        elif method == "paired":
            fits = (
                paired.fit(c, neighbours[c]) for c in agenda.each("Fitting", missing, paired.rows)
            )
        else:
            auto = AutoFitter(survey, paired)
            listing = agenda.each("Fitting and checking", missing, auto.first_rows)
            fits = (auto.first_try(concept, neighbours[concept]) for concept in listing)
        for eraser in fits:
            ledger.save(eraser, started)
            started = time.monotonic()
        if method == "auto":
            for concept in agenda.each("Retrying", unfinished(), auto.budget - auto.first_rows):
                started = time.monotonic()
                retried = auto.retry(outcomes[concept].eraser, neighbours[concept])
                ledger.save(retried, started, concept)
    return ledger.fit(method, paired.replay_seconds)
