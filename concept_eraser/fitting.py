"""From a typed list to files: reuse what was fitted before, fit the rest, and save as it goes."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime, timezone

from torch import Tensor

from .concepts.lists import Concept, merge_repeats, parse_concepts, spellings
from .concepts.neighbours import Erased, candidates, choose_neighbours, refuse_conflicts
from .concepts.presets import preset_for, shipped_pool
from .concepts.settings import Recipe, Settings, make_recipe
from .errors import EraserError
from .files.cache import FitCache
from .files.library import Library
from .gated import gloce
from .gated.eraser import Eraser
from .hosts.families import FAMILIES
from .hosts.fingerprint import digest
from .hosts.protocol import Host
from .progress import Meter, Progress, no_progress

METHODS = ("auto", "gloce")


@dataclass(frozen=True)
class Outcome:
    eraser: Eraser
    file: str
    """Its name in the library."""
    seconds: float | None
    """None if it was reused."""


@dataclass(frozen=True)
class Fit:
    recipe: Recipe
    outcomes: Mapping[Concept, Outcome]
    """In the order of the list, and by the names as it spells them."""
    warnings: tuple[str, ...]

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
) -> Fit:
    """Give every concept of a list an eraser. `size` is the latent's height and width."""
    if method not in METHODS:
        raise EraserError(f"'{method}' is not a fit method. Choose from: {', '.join(METHODS)}.")
    listed = _listed(concepts, kind)
    erased = Erased(listed)
    settings = settings or Settings()
    default_cfg = FAMILIES[host.architecture.family].cfg
    recipe = make_recipe(kind, settings, size or host.native_size, default_cfg)
    refuse_conflicts(recipe, erased)

    fingerprint = host.fingerprint()
    named = [*recipe.keep, *recipe.mappings, *recipe.surrogates]
    tokens = [host.identify(text) for text in [*recipe.templates, *map(host.quote, named)]]
    shared = digest([asdict(fingerprint), asdict(recipe), tokens, "gloce", gloce.VERSION])
    keys = {concept: digest([shared, _tokens(host, concept)]) for concept in listed}

    cache, outcomes = FitCache(library), {}
    # A file is stale once a name that its fit took from a pool has joined the list.
    gone = erased.among([*recipe.pool, *shipped_pool(recipe.preset.pool)]) - {*recipe.mappings}
    for concept in listed:
        for file, eraser in cache.find(keys[concept]):
            if gone.isdisjoint([*eraser.provenance.anchors, *eraser.provenance.mappings]):
                outcomes[concept] = Outcome(eraser, file, None)
                break

    if missing := [concept for concept in listed if concept not in outcomes]:
        library.require_writable()
        started = time.monotonic()
        for eraser in _fit(host, recipe, missing, erased, progress):
            provenance = replace(
                eraser.provenance,
                key=keys[eraser.concept],
                checkpoint=fingerprint.checkpoint,
                created=datetime.now(timezone.utc).isoformat(timespec="milliseconds"),
                settings=settings.chosen(),
                size=recipe.size,
            )
            eraser = replace(eraser, provenance=provenance)
            outcomes[eraser.concept] = Outcome(
                eraser, cache.store(eraser), time.monotonic() - started
            )
            started = time.monotonic()
    return Fit(recipe, {concept: outcomes[concept] for concept in listed}, tuple(cache.warnings))


def _listed(text: str, kind: str) -> tuple[Concept, ...]:
    typed = [concept.names for concept in parse_concepts(text)]
    listed = merge_repeats([*((phrase,) for phrase in preset_for(kind).phrases), *typed])
    if not listed:
        raise EraserError(
            "The concept list is empty. Type what to erase, with commas or line breaks between "
            "concepts."
        )
    return listed


def _tokens(host: Host, concept: Concept) -> list[str]:
    return [host.identify(host.quote(form)) for name in concept.names for form in spellings(name)]


def _fit(
    host: Host,
    recipe: Recipe,
    concepts: Sequence[Concept],
    erased: Erased,
    progress: Progress,
) -> Iterator[Eraser]:
    pool = candidates(recipe, erased)
    meter = Meter(progress, len(pool) + len(concepts))

    def embed(name: str) -> Tensor:
        meter.advance()
        return host.embed(host.quote(spellings(name)[0]))

    neighbours = choose_neighbours(concepts, pool, recipe, embed)
    return gloce.fit_gloce(host, recipe, list(zip(concepts, neighbours, strict=True)), progress)
