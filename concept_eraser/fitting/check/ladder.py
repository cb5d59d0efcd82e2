"""Other ways of asking for a concept than by its name, from the easiest to the hardest to stop."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle

from ...concepts.lists import EMBEDDING_PREFIX, Concept, spellings
from ...concepts.wordings import worded
from ...edits.gated.eraser import Eraser
from ...edits.gated.meaning.gate import MeaningGate
from ...edits.verdict import SEARCH, SLOPPY, WORDINGS
from ...models.batches import with_tokens
from ...models.protocol import Conditioning
from ..context import FitContext
from ..meaning.fitter import MeaningFitter

PICTURES = 4
"""For each rung."""
RUNGS = 3


class Ladder:
    """Writes the prompts of each rung that a concept's gated erasers claim to reach."""

    def __init__(self, context: FitContext, seed: int) -> None:
        self._context, self._seed, self._meaning = context, seed, MeaningFitter(context)

    def rungs(
        self, concept: Concept, erasers: Sequence[Eraser], templates: Sequence[str]
    ) -> dict[str, list[Conditioning]]:
        host, gates = self._context.host, [e.text_gate for e in erasers if e.text_gate]
        if not gates:
            return {}
        meant = [gate for gate in gates if isinstance(gate, MeaningGate)]
        described = [*self._context.descriptions.get(concept, ())]
        described += [wording for gate in meant for wording in gate.wordings]
        described += [word for eraser in erasers for word in eraser.provenance.leaks]
        rungs = {
            rung: [host.encode(worded(t, host.quote(w))) for t, w in zip(templates, cycle(own))]
            for rung, own in ((SLOPPY, sloppy(concept.name)), (WORDINGS, described))
            if own
        }
        searched = any(gate.heads for gate in meant)
        if searched and len(found := self._meaning.embeddings(concept, self._seed)):
            blank = (host.encode(worded(template, "")) for template in templates)
            rungs[SEARCH] = list(map(with_tokens, blank, cycle(found)))
        return rungs


def sloppy(name: str) -> list[str]:
    """As people type a name in a hurry. An embedding's has only one spelling."""
    name = spellings(name)[0]
    if name.startswith(EMBEDDING_PREFIX):
        return []
    swapped = name[:-3] + name[-2:-4:-1] + name[-1:] if len(name) > 3 else name
    forms = name.lower(), swapped, name.upper(), "".join(name.lower().split())
    return [form for form in dict.fromkeys(forms) if form != name]
