"""From a typed list to files: reuse what was fitted before, fit the rest, and save as it goes."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timezone

from .auto import AutoFitter
from .check.verdict import ERASED
from .concepts.lists import Concept, merge_repeats, parse_concepts
from .concepts.presets import preset_for, shipped_pool
from .concepts.settings import Recipe, Settings
from .errors import EraserError
from .files.cache import FitCache
from .files.library import Library
from .gated import gloce
from .gated.eraser import Eraser
from .gated.paired import PairedFitter
from .hosts.protocol import Host
from .keys import Keys
from .progress import Agenda, Progress, Status, no_progress, no_status
from .survey import Survey

METHODS = ("auto", "paired", "gloce")


@dataclass(frozen=True)
class Outcome:
    eraser: Eraser
    file: str
    """Its name in the library."""
    seconds: float | None
    """None if it was reused."""
    other_loras: bool = False
    """Whether it was reused although it was fitted with other LoRAs."""


@dataclass(frozen=True)
class Fit:
    recipe: Recipe
    outcomes: Mapping[Concept, Outcome]
    """In the order of the list, and by the names as it spells them."""
    warnings: tuple[str, ...]
    method: str = "gloce"
    shared_rows: int = 0
    """Denoiser rows that are in no eraser's cost, because later fits reuse their results."""
    replay_seconds: float = 0.0

    @property
    def erasers(self) -> tuple[Eraser, ...]:
        return tuple(outcome.eraser for outcome in self.outcomes.values())

    @property
    def fresh(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes.values() if outcome.seconds is not None]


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
) -> Fit:
    """Give every concept of a list an eraser. `size` is the latent's height and width."""
    if method not in METHODS:
        raise EraserError(f"'{method}' is not a fit method. Choose from: {', '.join(METHODS)}.")
    listed, settings, agenda = (
        _listed(concepts, kind),
        settings or Settings(),
        Agenda(progress, status),
    )
    survey = Survey.of(host, library, listed, kind, settings, size, agenda.advance)
    keys, cache = Keys(survey, method), FitCache(library)
    outcomes = dict(_reused(survey, listed, keys, cache))

    def save(concept: Concept, eraser: Eraser, started: float) -> None:
        key, base_key = keys.of(concept)
        provenance = replace(
            eraser.provenance,
            key=key,
            base_key=base_key,
            checkpoint=survey.fingerprint.checkpoint,
            created=datetime.now(timezone.utc).isoformat(timespec="milliseconds"),
            settings=survey.settings.chosen(),
            size=survey.recipe.size,
        )
        eraser, earlier = replace(eraser, provenance=provenance), outcomes.get(concept)
        file = cache.store(eraser, earlier.file if earlier else None)
        seconds = time.monotonic() - started + ((earlier and earlier.seconds) or 0)
        outcomes[concept] = Outcome(eraser, file, seconds)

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
            save(eraser.concept, eraser, started)
            started = time.monotonic()
        if method == "auto":
            for concept in agenda.each("Retrying", unfinished(), auto.budget - auto.first_rows):
                started = time.monotonic()
                save(concept, auto.retry(outcomes[concept].eraser, neighbours[concept]), started)
    in_order = {concept: outcomes[concept] for concept in listed}
    costs = survey.shared_rows, paired.replay_seconds
    return Fit(survey.recipe, in_order, tuple(cache.warnings), method, *costs)


def _listed(text: str, kind: str) -> tuple[Concept, ...]:
    typed = [concept.names for concept in parse_concepts(text)]
    listed = merge_repeats([*((phrase,) for phrase in preset_for(kind).phrases), *typed])
    if not listed:
        raise EraserError(
            "The concept list is empty. Type what to erase, with commas or line breaks between "
            "concepts."
        )
    return listed


def _reused(
    survey: Survey, listed: Sequence[Concept], keys: Keys, cache: FitCache
) -> Iterator[tuple[Concept, Outcome]]:
    recipe = survey.recipe
    # A file is stale once a name that its fit took from a pool has joined the list.
    gone = survey.erased.among([*recipe.pool, *shipped_pool(recipe.preset.pool)]) - {
        *recipe.mappings
    }

    def candidates(key: str, base_key: str) -> Iterator[Outcome]:
        exact = sorted(cache.find(key), key=lambda found: not found[1].provenance.final)
        yield from (Outcome(eraser, file, None) for file, eraser in exact)
        if not survey.settings.refit:
            for file, eraser in cache.find_with_other_loras(base_key, ERASED):
                yield Outcome(eraser, file, None, other_loras=True)

    for concept in listed:
        for outcome in candidates(*keys.of(concept)):
            made = outcome.eraser.provenance
            if gone.isdisjoint([*made.anchors, *made.mappings]):
                yield concept, outcome
                break
