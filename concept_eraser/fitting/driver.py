"""From a typed list to eraser or sieve files, by any method."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from functools import partial
from typing import Any

from ..concepts.efforts import THOROUGH
from ..concepts.lists import MAX_ENTRIES, Concept, merge_repeats, parse_concepts
from ..concepts.presets import built_in_names
from ..concepts.settings import Settings
from ..errors import EraserError
from ..files.cache import FitCache
from ..files.header import ERASER, SIEVE
from ..files.library import Library
from ..models.families import fit_size
from ..models.pictures import Codec, Judge
from ..models.protocol import Host
from ..progress import Progress, ProgressTracker, Status, no_progress, no_status
from .context import FitContext
from .looking import LookMaker
from .method import Method
from .registry import DEFAULT_METHOD, method_named
from .result import Fit
from .store import FitStore


def fit_concepts(
    makes: str,
    host: Host,
    library: Library,
    concepts: str,
    kind: str,
    method: str = DEFAULT_METHOD,
    settings: Settings | None = None,
    size: tuple[int, int] | None = None,
    progress: Progress = no_progress,
    status: Status = no_status,
    only: Collection[Concept] | None = None,
    judge: Judge | None = None,
    codec: Codec | None = None,
) -> Fit[Any]:
    """Give every concept of a list a file of the type `makes`. `size` is the latent's.

    With `only`, just those of them are fitted, each as it would be with the whole list. Without a
    `codec`, no picture can be looked at, so each look is made from the name.
    """
    how = method, settings, size, progress, status, only, judge, codec
    return next(fit_in_rounds(MAX_ENTRIES, makes, host, library, concepts, kind, *how))


def fit_in_rounds(
    count: int, makes: str, host: Host, library: Library, concepts: str, kind: str, method: str,
    settings: Settings | None, size: tuple[int, int] | None, progress: Progress, status: Status,
    only: Collection[Concept] | None, judge: Judge | None = None, codec: Codec | None = None,
) -> Iterator[Fit[Any]]:  # fmt: skip
    """As `fit_concepts`, with only `count` concepts' erasers in memory at a time."""
    chosen, listed = method_named(method, makes), listed_concepts(concepts, kind)
    tracker, settings = ProgressTracker(progress, status), settings or Settings()
    size = size or default_size(host.architecture.family, host.native_size, chosen, settings)
    context = FitContext(host, library, listed, kind, settings, size, tracker, judge, codec)
    wanted = [concept for concept in listed if only is None or concept in only]
    cache = FitCache(library, makes)
    for first in range(0, len(wanted) or 1, count):
        fitter = chosen.start(context)
        store = FitStore(context, cache, wanted[first : first + count], chosen, fitter.identity())
        if store.waiting:
            library.require_writable()
            tracker.expect(len(store.waiting) * (fitter.rows + context.part(LookMaker).rows))
            tracker.begin("Preparing")
            fitter.fit_list(store, tracker)
        store.look_at_reused()
        tracker.finish()
        yield store.result(fitter.replay_seconds)


def default_size(
    family: str, native: tuple[int, int], method: Method, settings: Settings
) -> tuple[int, int]:
    return fit_size(family, native) if method.sized and settings.effort != THOROUGH else native


fit_erasers = partial(fit_concepts, ERASER)
fit_sieves = partial(fit_concepts, SIEVE)


def listed_concepts(text: str, kind: str) -> tuple[Concept, ...]:
    typed = [concept.names for concept in parse_concepts(text)]
    listed = merge_repeats([*built_in_names(kind), *typed])
    if not listed:
        raise EraserError(
            "The concept list is empty. Type what to erase, with commas or line breaks between "
            "concepts."
        )
    return listed
