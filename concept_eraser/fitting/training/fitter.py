"""Runs a trainer on each concept of a list, with or without the check around it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, replace

from ...concepts.lists import Concept
from ...concepts.neighbours import Neighbours
from ...edits.sieve.sieve import Sieve
from ...progress import ProgressTracker
from ..check import unasked
from ..check.unasked import UnaskedProbe
from ..context import FitContext
from ..fitter import Fitter
from ..keys import beyond_recipe
from ..store import FitStore
from .calibration import Calibrator
from .trainer import Trainer


class SieveFitter(Fitter):
    """Makes a `Trainer` into a fit method. The setting calibrate turns the check on too."""

    verb = "Training"

    def __init__(
        self,
        context: FitContext,
        trainer: Callable[[FitContext, UnaskedProbe], Trainer],
        checked: bool = False,
    ) -> None:
        super().__init__(context)
        probe, checked = UnaskedProbe(context), checked or context.settings.sieve.calibrate
        self._trainer = trainer(context, probe)
        self._calibrator = Calibrator(context, self._trainer, probe) if checked else None
        self.rows = (self._calibrator or self._trainer).rows

    def identity(self) -> list[object]:
        versions, own = [1, self._trainer.version, unasked.VERSION], self.context.settings.sieve
        return [1, versions, asdict(own), 2, *beyond_recipe(self.context)]

    def fit_list(self, store: FitStore, tracker: ProgressTracker) -> None:
        host = self.context.host
        host.weights()(host.linear_layers()[0])  # Packed weights fail now, not after the pictures.
        super().fit_list(store, tracker)

    def fit(self, concept: Concept, neighbours: Neighbours) -> Sieve:
        rows, trainer, start = self.context.rows, self._trainer, self.context.rows.own
        if self._calibrator:
            sieve = self._calibrator.fit(concept, neighbours)
        else:
            sieve = trainer.fit(concept, neighbours, trainer.negations(concept, neighbours)[0])
        return replace(sieve, provenance=replace(sieve.provenance, rows=rows.own - start))
