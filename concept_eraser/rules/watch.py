"""Applies the rules to one picture: it erases, logs each hit, and refuses if they say so."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from torch import Tensor

from ..concepts.lists import abridged
from ..edits.gated.tally import GateTally
from ..edits.guard import Guard
from ..errors import EraserError
from ..models import transcripts
from ..models.families import Architecture
from ..models.protocol import Site
from .book import InForce, RulesError
from .log import write_hit
from .rules import REFUSE

_SEEN, _OF_ITS_OWN = 0.01, 0.25
"""Without a text gate to say so, a hit is a gate that was open on this share of the tokens, and
on this share of as many as it opened on in a picture of its concept."""
_REMEDY = "The house rules need those layers: take out whatever replaces or skips them."


@dataclass
class Job:
    """Who asked for some pictures. A hit is logged once, however many passes they take."""

    who: Mapping[str, str]
    logged: set[tuple[str, str]] = field(default_factory=set)


class Watch:
    """A `Hook` with the rules' own bank, which nothing in the user's graph shares or weakens."""

    def __init__(self, now: InForce, model: Architecture, job: Job) -> None:
        self.rules, self._job, self.bank = now.rules, job, now.bank_for(model)
        self.guard, self.edits_pooled = Guard(model, self.bank, _REMEDY), self.bank.edits_pooled
        self.tally = GateTally(len(self.bank.members))
        self.spares_negative = True
        """The host turns it off whenever the negative prompt could be what gets drawn."""
        self._hit: set[int] = set()
        self._first: Site | None = None

    @property
    def hits(self) -> list[str]:
        return list(dict.fromkeys(self.bank.names[number] for number in sorted(self._hit)))

    def __call__(self, tokens: Tensor, site: Site) -> Tensor:
        if not self.spares_negative:
            site = site._replace(chunks=tuple(c._replace(conditional=True) for c in site.chunks))
        if self._first is None and any(chunk.conditional for chunk in site.chunks):
            self._first = site._replace(queries=None)
        edited = self.guard(tokens, site, tally=self.tally)
        if not self.tally.evoked <= self._hit:
            self._note(self.tally.evoked, site)
        return edited

    def require_started(self, steps: int, planned: float | None = None) -> None:
        """As the guard's, which would name the concept."""
        try:
            self.guard.require_started(steps, planned)
        except EraserError:
            raise RulesError("The house rules need more steps than these. Use more.") from None

    def finish(self) -> None:
        """After the last step, however it ended. Some erasers go by the picture alone."""
        if self._first and self.bank.edits_any_prompt:
            usual = (member.eraser.provenance.coverage or 0 for member in self.bank.members)
            shares = enumerate(zip(self.tally.shares(), usual, strict=True))
            seen = [n for n, (share, own) in shares if share > max(_SEEN, _OF_ITS_OWN * own)]
            self._note(seen, self._first)

    def _note(self, numbers: Iterable[int], site: Site) -> None:
        new, rules = sorted({*numbers} - self._hit), self.rules
        self._hit.update(new)
        names = list(dict.fromkeys(self.bank.names[n] for n in new))
        if rules.log and names:
            prompt = _prompt_of(site)
            for name in (name for name in names if (name, prompt) not in self._job.logged):
                self._job.logged.add((name, prompt))
                shown = prompt if rules.log_prompts else None
                write_hit(rules.log, name, rules.on_hit, self._job.who, shown)
        if rules.on_hit == REFUSE and names:
            what = "something that is not allowed here" if rules.private else abridged(names, 3)
            negative = " The negative prompt counts too, with these settings." * (
                not self.spares_negative
            )
            raise RulesError(
                f"This machine's house rules refuse this picture: it asks for {what}. Change the "
                f"prompt.{negative}"
            )


def _prompt_of(site: Site) -> str:
    if site.text is None:
        return ""
    parts = zip(transcripts.sample_of(site.text).chunk(len(site.chunks)), site.chunks, strict=False)
    rows = (row for part, chunk in parts if chunk.conditional for row in part)
    return "\n".join(filter(None, dict.fromkeys(transcripts.transcript_of(r).text for r in rows)))
