"""Runs the check on a model that is already patched, whoever made the patch."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from .check.checker import Checker, Subject
from .check.unasked import Probe
from .check.verdict import Finding
from .concepts.lists import Concept, merge_repeats, parse_concepts
from .concepts.presets import PRESETS, preset_for
from .concepts.settings import Recipe, Settings
from .errors import EraserError
from .files.library import Library
from .gated.eraser import Eraser
from .hosts.protocol import Host
from .progress import Agenda, Progress, Status, no_progress, no_status
from .sieve.sieve import Sieve
from .survey import Survey

_ROUND = 500
"""Far from the rounds on which `auto` chose an eraser."""


@dataclass(frozen=True)
class Checked:
    concept: Concept
    recipe: Recipe
    finding: Finding
    rows: int


def check_model(
    original: Host,
    subject: Subject,
    library: Library,
    concepts: str = "",
    kind: str = "style",
    settings: Settings | None = None,
    size: tuple[int, int] | None = None,
    progress: Progress = no_progress,
    status: Status = no_status,
    sieves: Sequence[Sieve] = (),
) -> list[Checked]:
    """With no `concepts`, those of the subject's erasers and `sieves`, each as its own kind."""
    members = subject.bank.members if subject.bank else ()
    erasers: list[Eraser | Sieve] = [*(member.eraser for member in members), *sieves]
    if not erasers and subject.host is None:
        raise EraserError(
            "The model has no eraser, or only at strength 0. Connect the model from Apply Gated "
            "Eraser or Concept Sieve Merge. To check a LoRA, also connect the model without it to "
            "original."
        )
    if subject.host and subject.host.architecture != original.architecture:
        raise EraserError(
            f"The model is {subject.host.architecture}, but the original is "
            f"{original.architecture}. Connect the model that it was made from."
        )
    by_kind: dict[str, list[Sequence[str]]] = defaultdict(list)
    if typed := parse_concepts(concepts):
        by_kind[kind] = [concept.names for concept in typed]
    elif erasers:
        for eraser in erasers:
            by_kind[eraser.kind if eraser.kind in PRESETS else kind].append(eraser.concept.names)
    elif phrases := preset_for(kind).phrases:
        by_kind[kind] = [(phrase,) for phrase in phrases]
    else:
        raise EraserError("The concept list is empty. Type what the model should no longer draw.")

    # What the model's other erasers remove is neither company nor a look-alike to be spared.
    gone = [*typed, *(eraser.concept for eraser in erasers)]
    agenda, checked = Agenda(progress, status), []
    for own_kind, names in by_kind.items():
        listed = merge_repeats(names)
        survey = Survey.of(
            original,
            library,
            [*gone, *listed],
            own_kind,
            settings or Settings(),
            size,
            agenda.advance,
        )
        # Only an edit of the weights reaches prompts that do not name the concept.
        probe = Probe(survey) if subject.host else None
        checker = Checker(survey, _ROUND, second_look=True, probe=probe)
        neighbours = dict(zip(listed, survey.neighbours(listed, known=True), strict=True))
        for concept in agenda.each("Checking", listed, checker.first_rows + checker.rows):
            start, near = survey.own_rows, neighbours[concept]
            mapping = survey.mappings(near)[0]
            finding = checker.check(concept, subject, near.anchors, mapping)
            checked.append(Checked(concept, survey.recipe, finding, survey.own_rows - start))
    return checked
