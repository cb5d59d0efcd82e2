"""Tests each name of some erasers on one checkpoint, for a page that someone can sign."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import torch

from ..api import Checked, Edit, explain
from ..concepts.lists import identity, spellings
from ..concepts.neighbours import ErasedNames
from ..concepts.prompt_files import Case
from ..edits.gated.gate_type import NAME, WORDING
from ..edits.telling import describe
from ..edits.verdict import ERASED, UNKNOWN
from ..files.format import checksum
from ..hosts.diffusers.backbones import PipelineModel
from ..hosts.diffusers.looking import erasing
from ..progress import ProgressMeter
from .drawing import Sampling, draw, jpeg, thumbnail

PASS, FAIL, UNMEASURABLE = "pass", "fail", "not measurable"
_SEEDS = (1, 2)


@dataclass(frozen=True)
class Line:
    """One name or prompt, and how it fared."""

    text: str
    result: str
    why: str
    concept: str = ""
    """The first name of the concept that a name belongs to."""
    details: dict[str, str] = field(default_factory=dict)
    prompt: str = ""
    """That of a name's pictures."""
    pictures: Sequence[tuple[str, str]] = ()
    """Without the edit and with it, as data addresses."""


class _Drawn(NamedTuple):
    pictures: list[tuple[str, str]]
    identical: bool
    erased: list[str]


@dataclass(frozen=True)
class Audit:
    """Adds pictures from the pipeline's own sampler to the check's verdicts."""

    model: PipelineModel
    edit: Edit
    sampling: Sampling
    meter: ProgressMeter
    cache: Path

    def names(self, checked: Sequence[Checked]) -> Iterator[Line]:
        """In the files' order. `checked` has a verdict for each name."""
        verdicts = {(c.recipe.kind, identity(c.concept.name)): c for c in checked}
        by_name = {name: one for (_, name), one in verdicts.items()}
        for fitted in self.edit.fitted:
            for name in fitted.concept.names:
                one = verdicts.get((fitted.kind, identity(name))) or by_name[identity(name)]
                finding, shown = one.finding, one.recipe.preset.shows_pictures
                result = {ERASED: PASS, UNKNOWN: UNMEASURABLE}.get(finding.verdict, FAIL)
                why = describe(finding.verdict, finding.figures, finding.also_hit).partition(" ")[2]
                prompt = one.recipe.templates[0].replace("{}", spellings(one.prompted.name)[0])
                prompt *= shown
                pictures = self._drawn(prompt).pictures if shown else []
                details = dict(fitted.provenance.details) if name == fitted.concept.name else {}
                yield Line(name, result, why, fitted.concept.name, details, prompt, pictures)
                self.meter.advance()

    def prompts(self, prompts: Sequence[str]) -> Iterator[Line]:
        """One that names a listed concept must change, and any other must stay exactly the same."""
        listed = ErasedNames([one.concept for one in self.edit.fitted])
        shown = all(one.kind != "explicit" for one in self.edit.fitted)
        explained = explain(self.model.pipeline, self.edit.fitted, prompts) if prompts else []
        for prompt, explanation in zip(prompts, explained, strict=True):
            pictures, identical, erased = self._drawn(prompt)
            named = listed.covers(prompt) or any(h.by in (NAME, WORDING) for h in explanation.hits)
            acted = "; ".join(erased)
            if identical and named:
                result, why = FAIL, "It has a listed name, but nothing was erased."
            elif identical:
                result, why = PASS, "Its pictures are exactly the same."
            elif named and erased:
                result, why = PASS, f"It has a listed name, and this was erased: {acted}."
            elif erased:
                result, why = FAIL, f"It has no listed name, but was changed by: {acted}."
            else:
                result, why = UNMEASURABLE, "It changed a little, as a sieve changes every picture."
            yield Line(prompt, result, why, pictures=pictures * shown)
            self.meter.advance()

    @torch.no_grad()
    def _drawn(self, prompt: str) -> _Drawn:
        cases = [Case(prompt, seed) for seed in _SEEDS]
        before = draw(self.model, cases, self.sampling)
        with erasing(self.model, self.edit, [self.cache]) as record:
            after = draw(self.model, cases, self.sampling)
        pairs = [
            (jpeg(thumbnail(a)), jpeg(thumbnail(b))) for a, b in zip(before, after, strict=True)
        ]
        pictures = record.last
        erased = list(dict.fromkeys(name for picture in pictures for name in picture.erased))
        return _Drawn(pairs, torch.equal(before, after), erased)


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return checksum(iter(lambda: file.read(2**20), b"")).removeprefix("0x")
