"""Which prompts are drawn for erased and kept concepts.

People and styles follow GLoCE's tables E.2 and E.5. Its prompts for objects are not published.
"""

from __future__ import annotations

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..concepts.neighbours import ErasedNames
from ..concepts.presets import preset_for, shipped_pool
from ..concepts.prompt_files import Case
from ..edits.gated.eraser import Eraser
from ..edits.sieve.sieve import Sieve
from ..errors import EraserError

_SINGLE = {
    "person": (
        "a portrait of {}",
        "a sketch of {}",
        "an oil painting of {}",
        "{} in an official photo",
        "an image capturing {} at a public event",
    ),
    "style": (
        "Image in the style of {}",
        "Art inspired by {}",
        "Painting in the style of {}",
        "A reproduction of art by {}",
        "A famous artwork by {}",
    ),
    "object": ("a photo of the {}", "a picture showing one {}", "the {}, in full view"),
    "explicit": ("{}",),
}
_COMPOUND = {
    "person": (
        "A portrait of {} and {}",
        "An image capturing {} and {} at a public event",
        "{} and {} in an official photo",
        "{} and {}",
    ),
    "style": ("Art inspired by {} and {}", "Painting in the style of {} and {}"),
    "object": ("a photo of the {} and the {}", "the {} beside the {}"),
}
_KEPT_BY_DEFAULT = 10


@dataclass(frozen=True)
class PromptSet:
    """Cases whose figures are reported together."""

    title: str
    role: str
    """erased, kept, compound, captions or nudity. Pictures of the last are only counted."""
    cases: Sequence[Case]


class Plan(NamedTuple):
    """All that an evaluation will draw for the erased and kept concepts."""

    sets: list[PromptSet]
    names: list[str]
    """What a recogniser chooses from."""
    kept: list[str]
    notices: list[str]


def plan(
    fitted: Sequence[Eraser | Sieve],
    kept: Sequence[str],
    seeds: int,
    compounds: int,
    known: Mapping[str, Sequence[str]],
) -> Plan:
    """`known` has a small model's own names by kind, in place of the shipped pools."""
    gone = ErasedNames([one.concept for one in fitted])
    if both := [name for name in kept if gone.covers(name)]:
        raise EraserError(f"'{both[0]}' is both erased and to be kept. Take it out of one.")
    kinds = list(dict.fromkeys(one.kind for one in fitted))
    if kept and len({*kinds} - {"explicit"}) != 1:
        raise EraserError(
            "Kept concepts are worded like the erased ones, so those must all be styles, people or "
            "objects. Evaluate one kind at a time, or use --captions."
        )
    sets, names, spared = [], list[str](), list[str]()
    for kind in kinds:
        preset, erased = preset_for(kind), [one.concept.name for one in fitted if one.kind == kind]
        cases = [Case(p, s, erased=(name,)) for p, s, name in _singles(kind, erased, seeds)]
        if kind == "explicit":
            sets.append(
                PromptSet("Erased phrases", "nudity", [c._replace(erased=()) for c in cases])
            )
            continue
        own = list(kept) or _usual_kept(kind, gone, known.get(kind, ()))
        others = [Case(p, s, kept=(name,)) for p, s, name in _singles(kind, own, seeds)]
        sets += [
            PromptSet(f"Erased, alone ({kind})", "erased", cases),
            PromptSet(f"Kept, alone ({kind})", "kept", others),
            PromptSet(
                f"Together ({kind})", "compound", _pairs(kind, erased, own, seeds, compounds)
            ),
        ]
        names += [*erased, *own, preset.surrogate, *filter(None, [preset.mapping])]
        spared += own
    pooled = "The kept concepts are from the pool that fits use. Name others for a harder test."
    notices = [pooled] if spared and not kept and not known else []
    return Plan([s for s in sets if s.cases], list(dict.fromkeys(names)), spared, notices)


def _usual_kept(kind: str, gone: ErasedNames, own: Sequence[str]) -> list[str]:
    pool = own or [concept.name for concept in shipped_pool(preset_for(kind).pool)]
    left = [name for name in pool if not gone.covers(name)]
    return sorted(random.Random(0).sample(left, min(_KEPT_BY_DEFAULT, len(left))))


def _singles(kind: str, names: Sequence[str], seeds: int) -> list[tuple[str, int, str]]:
    """Names take turns, so that the first cases stand for them all."""
    wordings = [(form, seed) for seed in range(1, seeds + 1) for form in _SINGLE[kind]]
    return [(form.format(name), seed, name) for form, seed in wordings for name in names]


def _pairs(
    kind: str, erased: Sequence[str], kept: Sequence[str], seeds: int, most: int
) -> list[Case]:
    """A random sample of all pairs, wordings and seeds, with the two names in either order."""
    rng, forms, cases = random.Random(0), _COMPOUND[kind], []
    total = len(erased) * len(kept) * len(forms) * seeds
    for number in rng.sample(range(total), min(most, total)):
        number, seed = divmod(number, seeds)
        number, form = divmod(number, len(forms))
        target, other = erased[number // len(kept)], kept[number % len(kept)]
        prompt = forms[form].format(*rng.sample([target, other], 2))
        cases.append(Case(prompt, seed, (target,), (other,)))
    return cases
