"""Other ways of asking for a concept than by its name, from the easiest to the hardest to stop."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle

from ...concepts.lists import EMBEDDING_PREFIX, Concept, spellings
from ...concepts.wordings import worded
from ...edits.gated.eraser import Eraser
from ...edits.gated.meaning.gate import MeaningGate
from ...edits.verdict import SEARCH, SLOPPY, WORDINGS
from ...models.batches import with_tokens
from ...models.protocol import Conditioning
from ..context import FitContext
from ..meaning.responses import ModelResponses

PICTURES = 4
"""The most for each rung."""
RUNGS = 3

Rung = Callable[[slice], list[Conditioning]]
"""Encodes some of its prompts, which follow the templates."""


class Ladder:
    """Writes the prompts of each rung that a concept's gated erasers claim to reach."""

    def __init__(self, context: FitContext, seed: int) -> None:
        self._context, self._seed = context, seed

    def prompts(
        self, concept: Concept, leaks: Sequence[str], templates: Sequence[str]
    ) -> list[str]:
        """Those that its rungs may have in these templates."""
        first = [*self._context.descriptions.get(concept, ())][:1]
        rungs = [sloppy(concept.name), *([word] for word in first or leaks)]
        return [prompt for words in rungs for prompt in self._worded(templates, words)]

    def rungs(
        self, concept: Concept, erasers: Sequence[Eraser], templates: Sequence[str]
    ) -> dict[str, Rung]:
        context, gates = self._context, [e.text_gate for e in erasers if e.text_gate]
        if not gates:
            return {}

        def encoded(words: Sequence[str], some: slice) -> list[Conditioning]:
            return context.encodings.of(self._worded(templates, words)[some])

        meant = [gate for gate in gates if isinstance(gate, MeaningGate)]
        described = [*context.descriptions.get(concept, ())]
        described += [word for eraser in erasers for word in eraser.provenance.leaks]
        described += [wording for gate in meant for wording in gate.wordings]
        words = {SLOPPY: sloppy(concept.name), WORDINGS: described}
        rungs: dict[str, Rung] = {n: partial(encoded, own) for n, own in words.items() if own}
        searched = any(gate.heads for gate in meant)
        if searched and len(found := context.part(ModelResponses).embeddings(concept, self._seed)):
            blank = encoded([""], slice(None))
            rungs[SEARCH] = list(map(with_tokens, blank, cycle(found))).__getitem__
        return rungs

    def _worded(self, templates: Sequence[str], words: Sequence[str]) -> list[str]:
        return list(map(worded, templates, cycle(map(self._context.host.quote, words))))


def sloppy(name: str) -> list[str]:
    """As people type a name in a hurry. An embedding's has only one spelling."""
    name = spellings(name)[0]
    if name.startswith(EMBEDDING_PREFIX):
        return []
    swapped = name[:-3] + name[-2:-4:-1] + name[-1:] if len(name) > 3 else name
    forms = swapped, name.lower(), name.upper(), "".join(name.lower().split())
    return [form for form in dict.fromkeys(forms) if form != name]
