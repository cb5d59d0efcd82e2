"""From a typed list to sieve files."""

from __future__ import annotations

import time
from collections.abc import Collection
from dataclasses import asdict, replace

from ...concepts.lists import Concept
from ...concepts.settings import Settings
from ...edits.sieve.sieve import Sieve
from ...errors import EraserError
from ...files.cache import FitCache
from ...files.library import Library
from ...files.sieves import load_sieve
from ...models.protocol import Host
from ...progress import Agenda, Progress, Status, no_progress, no_status
from ..check import unasked
from ..context import Survey
from ..distilled import trainer as distilled
from ..keys import Keys
from ..siever import trainer as siever
from ..store import Fit, Ledger, listed_concepts
from .calibration import Calibrator
from .negation import Fitter

METHODS = ("auto", "distilled", "siever")


def fit_sieves(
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
) -> Fit[Sieve]:
    """Give every concept of a list a sieve. The arguments are those of `fit_erasers`."""
    if method not in METHODS:
        raise EraserError(f"'{method}' is not a sieve method. Choose from: {', '.join(METHODS)}.")
    listed, settings = listed_concepts(concepts, kind), settings or Settings()
    agenda = Agenda(progress, status)
    survey = Survey.of(host, library, listed, kind, settings, size, agenda.advance)
    listed = tuple(concept for concept in listed if only is None or concept in only)
    versions = [siever.VERSION, distilled.VERSION, unasked.VERSION]
    keys = Keys(survey, f"{method} sieve", [versions, asdict(settings.sieve)])
    chosen = settings.chosen() | settings.sieve.chosen()
    ledger = Ledger(survey, listed, keys, FitCache(library, load_sieve), chosen)

    if missing := [concept for concept in listed if concept not in ledger.outcomes]:
        library.require_writable()
        host.weights()(host.linear_layers()[0])  # Packed weights fail now, not after the pictures.
        neighbours = dict(zip(missing, survey.neighbours(missing, known=True), strict=True))
        probe = unasked.Probe(survey)
        fitter: Fitter = (
            siever.SieverFitter(survey)
            if method == "siever"
            else distilled.DistilledFitter(survey, probe)
        )
        checked = method == "auto" or settings.sieve.calibrate
        calibrator = Calibrator(survey, fitter, probe) if checked else None
        for concept in agenda.each("Training", missing, (calibrator or fitter).rows):
            started, start, near = time.monotonic(), survey.own_rows, neighbours[concept]
            if calibrator:
                sieve = calibrator.fit(concept, near)
            else:
                sieve = fitter.fit(concept, near, fitter.negations(concept, near)[0])
            made = replace(sieve.provenance, rows=survey.own_rows - start)
            ledger.save(replace(sieve, provenance=made), started)
    return ledger.fit(method)
