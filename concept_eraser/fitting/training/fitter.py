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
from ...progress import Progress, ProgressTracker, Status, no_progress, no_status
from ..check import unasked
from ..context import FitContext
from ..distilled import trainer as distilled
from ..keys import FitKeys
from ..siever import trainer as siever
from ..store import Fit, FitStore, listed_concepts
from .calibration import Calibrator
from .negation import Trainer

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
    tracker = ProgressTracker(progress, status)
    context = FitContext(host, library, listed, kind, settings, size, tracker.advance)
    listed = tuple(concept for concept in listed if only is None or concept in only)
    versions = [siever.VERSION, distilled.VERSION, unasked.VERSION]
    keys = FitKeys(context, f"{method} sieve", [versions, asdict(settings.sieve)])
    chosen = settings.chosen() | settings.sieve.chosen()
    store = FitStore(context, listed, keys, FitCache(library, load_sieve), chosen)

    if missing := [concept for concept in listed if concept not in store.outcomes]:
        library.require_writable()
        host.weights()(host.linear_layers()[0])  # Packed weights fail now, not after the pictures.
        neighbours = context.names.neighbours(missing, known=True)
        probe = unasked.UnaskedProbe(context)
        trainer: Trainer = (
            siever.SieverTrainer(context)
            if method == "siever"
            else distilled.DistilledTrainer(context, probe)
        )
        checked = method == "auto" or settings.sieve.calibrate
        calibrator = Calibrator(context, trainer, probe) if checked else None
        for concept in tracker.each("Training", missing, (calibrator or trainer).rows):
            started, start, near = time.monotonic(), context.rows.own, neighbours[concept]
            if calibrator:
                sieve = calibrator.fit(concept, near)
            else:
                sieve = trainer.fit(concept, near, trainer.negations(concept, near)[0])
            made = replace(sieve.provenance, rows=context.rows.own - start)
            store.save(replace(sieve, provenance=made), started)
    return store.fit(method)
