"""`auto`: the cheap fit and its check, then other fits for as long as the verdict is poor."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ...concepts.efforts import THOROUGH
from ...concepts.lists import Concept
from ...concepts.neighbours import REMOVED, Neighbours
from ...concepts.recipe import with_gloce_prompts
from ...edits.gated.bank import Bank, BankMember
from ...edits.gated.eraser import Eraser
from ...edits.verdict import ERASED, SEARCH, SPILLS, UNCHECKED, UNKNOWN, Finding
from ...progress import ProgressTracker
from ..check import scenes
from ..check.checker import Checker
from ..check.edited_model import EditedModel
from ..context import FitContext
from ..fitter import ListFitter
from ..gloce import METHOD as GLOCE
from ..gloce import fitter as gloce
from ..paired.fitter import RANK, Draft, PairedFitter, with_cut, with_strength
from ..store import FitStore

_GLOCE_STEPS = 12
_STRONGER = (1.3, 1.7, 2.2)
_TRIES = 4
"""Whatever its settings make a fit cost, there is room for about so many."""


class _Retry(NamedTuple):
    label: str
    rows: int
    make: Callable[[], Eraser]


class AutoFitter(ListFitter):
    """Fits a list cheaply, checks it as a whole, and retries the concepts that did poorly."""

    def __init__(self, context: FitContext) -> None:
        super().__init__(context)
        self.paired = paired = PairedFitter(context)
        self._brief = context.settings.effort != THOROUGH
        self._checker = Checker(context, brief=self._brief)
        self._full_check = self._checker.first_rows + self._checker.rows
        self.rows = paired.rows + self._full_check * bool(context.effort.budget)
        self.budget = max(context.effort.budget, _TRIES * self.rows)
        self._fresh: dict[int, Checker] = {}

    def identity(self) -> list[object]:
        return [gloce.VERSION, scenes.VERSION, *self.paired.identity()]

    def fit_list(self, store: FitStore, tracker: ProgressTracker) -> None:
        """Each stage saves as it goes, so a run that was cancelled goes on where it stopped."""
        if self.context.effort.budget:
            near = self.paired.neighbours(store.waiting)
            tracker.expect(self._checker.scenes.plain_rows)
            self._fit_each(store, near)
            self._check_each(store, near, tracker)
            for concept in tracker.each("Retrying", store.waiting, (self.budget - self.rows) // 2):
                others = [outcome.eraser for c, outcome in store.outcomes.items() if c != concept]
                store.save(
                    self._retry(store.outcomes[concept].eraser, near[concept], others), concept
                )
        else:
            self.paired.fit_list(store, tracker)
        self.replay_seconds = self.paired.replay_seconds

    def _fit_each(self, store: FitStore, near: Mapping[Concept, Neighbours]) -> None:
        def prepare(draft: Draft) -> None:
            self._prepare(draft.concept, draft.neighbours, draft.gate.leads, store.listed)

        unfitted = {concept: near[concept] for concept in near if concept not in store.outcomes}
        for eraser in self.paired.fit_each(unfitted, prepare):
            store.save(replace(eraser, provenance=replace(eraser.provenance, final=False)))

    def _check_each(
        self, store: FitStore, near: Mapping[Concept, Neighbours], tracker: ProgressTracker
    ) -> None:
        erasers = {concept: store.outcomes[concept].eraser for concept in store.listed}
        unchecked = [c for c in near if erasers[c].provenance.verdict == UNCHECKED]
        listed = Bank(map(BankMember, erasers.values()))
        for first, group in self.paired.groups(unchecked):
            for concept in group:
                self._prepare(
                    concept, near[concept], erasers[concept].provenance.leaks, store.listed
                )
            if rows := self._checker.scenes.plain_rows:
                tracker.begin("Preparing the check", rows)
                _ = self._checker.scenes.plain
            for concept in tracker.each("Checking", group, self._full_check, first, len(unchecked)):
                store.save(self._first_check(erasers[concept], near[concept], listed), concept)

    def _prepare(
        self, concept: Concept, near: Neighbours, leaks: Sequence[str], listed: Sequence[Concept]
    ) -> None:
        mapping, others = self.context.names.mappings(near)[0], [c for c in listed if c != concept]
        self._checker.prepare(concept, near.anchors, mapping, leaks, others)

    def _first_check(self, eraser: Eraser, neighbours: Neighbours, listed: Bank) -> Eraser:
        """`listed` has every eraser of the list. It is final unless a retry could do better."""
        start = self.context.rows.own - eraser.provenance.rows
        finding = self._check(self._checker, eraser.concept, neighbours, listed)
        # No retry opens a gate that an embedding got past, so only a thorough fit makes any.
        mendable = Finding({**finding.figures, SEARCH: 0.0}) if self._brief else finding
        tried, final = (
            [f"{eraser.method}: {finding.verdict}"],
            mendable.verdict in (ERASED, UNKNOWN),
        )
        return _judged(eraser, finding, tried, self.context.rows.own - start, final)

    def _retry(self, first: Eraser, neighbours: Neighbours, others: Sequence[Eraser]) -> Eraser:
        """The first fit that passes twice beside the list's `others`, or else the least bad."""
        made = first.provenance
        start = self.context.rows.own - made.rows
        best, tried = (first, Finding(made.figures, made.also_hit)), list(made.tried)
        confirmations = 0
        for label, rows, make in self._retries(first, neighbours):
            # A pass is checked twice.
            if self.context.rows.own - start + rows + 2 * self._full_check > self.budget:
                continue
            eraser = make()
            listed = Bank(map(BankMember, [eraser, *others]))
            finding = self._check(self._checker, first.concept, neighbours, listed)
            tried.append(f"{label}: {finding.verdict}")
            if finding.verdict == ERASED:
                # Of several tries, one may suit these very seeds by luck.
                confirmations += 1
                fresh = Checker(self.context, confirmations, brief=self._brief)
                fresh = self._fresh.setdefault(confirmations, fresh)
                finding = self._check(fresh, first.concept, neighbours, listed)
                tried[-1] += f", and on fresh seeds {finding.verdict}"
            if finding.verdict == ERASED:
                best = eraser, finding
                break
            # GLoCE's gates open on other prompts too, which only a pass is worth.
            alike = eraser.method == first.method
            if alike and finding.verdict != UNKNOWN and finding.fault < best[1].fault:
                best = eraser, finding
        return _judged(*best, tried, self.context.rows.own - start, final=True)

    def _retries(self, first: Eraser, neighbours: Neighbours) -> Iterator[_Retry]:
        """Cheapest first. Strength and cut need no new fit."""
        context, paired, concept = self.context, self.paired, first.concept

        def adjusted(label: str, strength: float, cut: float = 0.0) -> _Retry:
            return _Retry(label, 0, lambda: with_cut(with_strength(first, strength), cut))

        def refit(rank: int = RANK, mappings: Sequence[str] = ()) -> Callable[[], Eraser]:
            return lambda: paired.fit(paired.draft(concept, neighbours, mappings), rank, first)

        if first.provenance.figures.get("opened"):
            yield adjusted("a stricter text gate", 1.0, cut=0.2)
        if first.provenance.verdict == SPILLS:
            yield adjusted("strength 0.75", 0.75)
        else:
            yield from (adjusted(f"strength {strength}", strength) for strength in _STRONGER)
        yield _Retry("rank 24", paired.rows, refit(rank=24))
        if not context.settings.replace_with and context.recipe.kind != "explicit":
            removed = context.names.mappings(neighbours) == (REMOVED,)
            other = neighbours.mappings if removed else (REMOVED,)
            label = "another replacement" if removed else "no replacement"
            yield _Retry(label, paired.rows, refit(mappings=other))

        preset = replace(context.recipe.preset, steps=context.settings.steps or _GLOCE_STEPS)
        recipe = with_gloce_prompts(replace(context.recipe, preset=preset), context.settings)
        work = [(concept, replace(neighbours, mappings=recipe.mappings or neighbours.mappings))]

        def published() -> Eraser:
            counted = 0

            def count(done: int, total: int) -> None:
                nonlocal counted
                rows, counted = done - counted, done
                context.rows.count(rows)

            return next(gloce.fit_gloce(context.host, recipe, work, count, context.cache.get))

        yield _Retry(GLOCE.name, gloce.planned_rows(context.host, recipe, work), published)

    def _check(self, checker: Checker, concept: Concept, near: Neighbours, bank: Bank) -> Finding:
        mapping = self.context.names.mappings(near)[0]
        return checker.check(concept, EditedModel(bank), near.anchors, mapping)


def _judged(eraser: Eraser, finding: Finding, tried: list[str], rows: int, final: bool) -> Eraser:
    provenance = replace(
        eraser.provenance,
        verdict=finding.verdict,
        figures=dict(finding.figures),
        also_hit=finding.also_hit,
        tried=tuple(tried),
        rows=rows,
        final=final,
    )
    return replace(eraser, provenance=provenance)
