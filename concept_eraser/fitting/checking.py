"""Runs the check on a model that is already patched, whoever made the patch."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from ..concepts.lists import Concept, identity, merge_repeats, parse_concepts
from ..concepts.neighbours import ErasedNames
from ..concepts.presets import PRESETS, built_in_names
from ..concepts.recipe import Recipe
from ..concepts.settings import Settings
from ..edits.gated.bank import Bank
from ..edits.gated.eraser import Eraser
from ..edits.sieve.sieve import Sieve
from ..edits.verdict import ERASED, SPILLS, UNKNOWN, WEAK, Finding
from ..errors import EraserError
from ..files.library import Library
from ..models.pictures import Judge
from ..models.protocol import Host
from ..progress import Progress, ProgressTracker, Status, no_progress, no_status
from .check.checker import Checker
from .check.edited_model import EditedModel
from .check.unasked import UnaskedProbe
from .context import FitContext

_ROUND = 500
"""Far from the rounds on which `auto` chose an eraser."""
_FROM_THE_FILE = ("pool", "keep", "replace_with", "templates", "example_prompts", "cfg")


@dataclass(frozen=True)
class Checked:
    """The result of checking one concept on a model."""

    concept: Concept
    recipe: Recipe
    finding: Finding
    rows: int
    words: Concept | None = None
    """What its prompts said, if its name is only a label."""

    @property
    def prompted(self) -> Concept:
        return self.words or self.concept


def check_model(
    original: Host,
    edited_model: EditedModel,
    library: Library,
    concepts: str = "",
    kind: str = "style",
    settings: Settings | None = None,
    size: tuple[int, int] | None = None,
    progress: Progress = no_progress,
    status: Status = no_status,
    sieves: Sequence[Sieve] = (),
    brief: bool = False,
    each_name: bool = False,
    judge: Judge | None = None,
) -> list[Checked]:
    """With no `concepts`, those of the model's erasers and `sieves`, each as its own kind.

    A concept is checked with the settings that it was fitted with, where `settings` are blank.
    A `brief` check is the one that a default fit makes. With `each_name`, every name of a
    concept gets a verdict of its own.
    """
    members = edited_model.bank.members if edited_model.bank else ()
    if members and not sieves and not any(member.eraser.has_edit for member in members):
        raise EraserError(
            "These files have words and looks, but no edit, so there is no erasure to check. Fit "
            "the concepts on this model, or try the looks on some pictures with look."
        )
    labels = {m.eraser.prompted: m.eraser.concept for m in members if m.eraser.provenance.words}
    if labels:
        members = tuple(
            m._replace(eraser=replace(m.eraser, concept=m.eraser.prompted)) for m in members
        )
        edited_model = replace(edited_model, bank=Bank(members))
    erasers: list[Eraser | Sieve] = [*(member.eraser for member in members), *sieves]
    if not erasers and edited_model.host is None:
        raise EraserError(
            "The model has no eraser, or only at strength 0. Connect the model from Apply Gated "
            "Eraser or Concept Sieve Merge. To check a LoRA, also connect the model without it to "
            "original."
        )
    if edited_model.host and edited_model.host.architecture != original.architecture:
        raise EraserError(
            f"The model is {edited_model.host.architecture}, but the original is "
            f"{original.architecture}. Connect the model that it was made from."
        )
    words_of = {identity(label.name): words for words, label in labels.items()}
    typed = [words_of.get(identity(c.name), c) for c in parse_concepts(concepts)]
    settings = settings or Settings()
    # What the model's other erasers remove is neither company nor a look-alike to be spared.
    gone = [*typed, *(eraser.concept for eraser in erasers)]
    erased = ErasedNames(gone)
    own = {e.concept: with_its_own(settings, e.provenance.settings, erased) for e in erasers}
    groups: dict[tuple[str, Settings], list[Sequence[str]]] = defaultdict(list)
    if typed:
        for concept in typed:
            groups[kind, own.get(concept, settings)].append(concept.names)
    elif erasers:
        for eraser in erasers:
            own_kind = eraser.kind if eraser.kind in PRESETS else kind
            every, apart = eraser.concept.names, each_name and eraser.concept not in labels
            groups[own_kind, own[eraser.concept]] += [(n,) for n in every] if apart else [every]
    elif built_in := built_in_names(kind):
        groups[kind, settings] += built_in
    else:
        raise EraserError("The concept list is empty. Type what the model should no longer draw.")

    tracker, checked = ProgressTracker(progress, status), []
    for (own_kind, chosen), names in groups.items():
        listed = merge_repeats(names)
        how = own_kind, chosen, size, tracker, judge
        context = FitContext(original, library, [*gone, *listed], *how)
        # Only an edit of the weights reaches prompts that do not name the concept.
        probe = UnaskedProbe(context) if edited_model.host else None
        checker = Checker(context, _ROUND, second_look=not brief, probe=probe, brief=brief)
        tracker.expect(len(listed) * (checker.first_rows + checker.rows))
        neighbours = context.names.neighbours(listed, known=True)
        for concept in tracker.each("Checking", listed, checker.first_rows + checker.rows):
            start, near = context.rows.own, neighbours[concept]
            fitted = (e.provenance.mappings for e in erasers if concept.name in e.concept.names)
            people = next(fitted, ()) if own_kind == "person" and not chosen.replace_with else ()
            mapping = (people or context.names.mappings(near))[0]
            finding = checker.check(concept, edited_model, near.anchors, mapping)
            label, rows = labels.get(concept), context.rows.own - start
            checked.append(
                Checked(label or concept, context.recipe, finding, rows, label and concept)
            )
    tracker.finish()
    return checked


def verdicts_of(
    fitted: Iterable[Eraser | Sieve], checked: Sequence[Checked]
) -> dict[Eraser | Sieve, str]:
    """For each of those whose names were all checked. A name that is unknown decides nothing."""
    said = {identity(name): one.finding.verdict for one in checked for name in one.prompted.names}
    asked = {one: one.prompted if isinstance(one, Eraser) else one.concept for one in fitted}
    found = {one: [said.get(identity(n), "") for n in own.names] for one, own in asked.items()}
    order = [SPILLS, WEAK, ERASED, UNKNOWN]
    return {one: min(own, key=order.index) for one, own in found.items() if all(own)}


def with_its_own(
    settings: Settings,
    fitted: Mapping[str, Any],
    erased: ErasedNames,
    names: Sequence[str] = _FROM_THE_FILE,
) -> Settings:
    """What was left blank comes from the file, unless it is invalid or another file erases it."""
    for name in names:
        blank = getattr(settings, name)
        value: Any = fitted.get(name)
        if (
            blank == getattr(Settings, name)
            and value
            and isinstance(value, str) == isinstance(blank, str)
        ):
            with suppress(EraserError, TypeError):
                if name in ("keep", "replace_with"):
                    value = "\n".join(
                        str(concept)
                        for concept in parse_concepts(value)
                        if erased.identities.isdisjoint(map(identity, concept.names))
                    )
                settings = replace(settings, **{name: value})
    return settings
