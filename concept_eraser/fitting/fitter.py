"""What the driver asks of a fit method."""

from __future__ import annotations

from abc import ABC, abstractmethod

from ..concepts.lists import Concept
from ..concepts.neighbours import Neighbours
from ..edits.gated.eraser import Eraser
from ..edits.sieve.sieve import Sieve
from ..progress import ProgressTracker
from .context import FitContext
from .store import FitStore


class ListFitter(ABC):
    """A method at work on one list."""

    replay_seconds = 0.0
    rows = 300
    """About what one concept costs, for the progress bar."""

    def __init__(self, context: FitContext) -> None:
        self.context = context

    def identity(self) -> list[object]:
        """Whatever decides its results besides the model and the recipe, for the cache key.

        Any change makes users fit again, so the bare numbers in our methods' lists have to stay.
        """
        return []

    @abstractmethod
    def fit_list(self, store: FitStore, tracker: ProgressTracker) -> None:
        """Fit each concept that is waiting in the store, and save it there."""


class Fitter(ListFitter):
    """A method that fits a list's concepts one by one."""

    verb = "Fitting"

    @abstractmethod
    def fit(self, concept: Concept, neighbours: Neighbours) -> Eraser | Sieve: ...

    def fit_list(self, store: FitStore, tracker: ProgressTracker) -> None:
        near = self.context.names.neighbours(store.waiting, known=True)
        for concept in tracker.each(self.verb, list(near), self.rows):
            store.save(self.fit(concept, near[concept]))
