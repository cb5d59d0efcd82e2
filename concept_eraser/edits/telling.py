"""Says in plain words what a check found, and what is left to try."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ..concepts.efforts import THOROUGH
from ..concepts.lists import Concept
from .verdict import (
    HELD_OUT,
    JUDGE_SEES,
    JUDGED,
    LEAST_KEPT,
    MOST_LEFT,
    MOST_LEFT_ON_A_RUNG,
    SEARCH,
    SLOPPY,
    SPILLS,
    UNKNOWN,
    WEAK,
    WORDINGS,
    Figures,
    is_ruined,
)

_RUNGS = {
    SLOPPY: "With the name misspelled",
    WORDINGS: "Asked for in other words",
    SEARCH: "With embeddings made to get round the eraser",
    HELD_OUT: "Compared with the pictures that were held out",
    JUDGED: "By the second judge",
}
_NAMED_HITS, _LONGEST_HIT = 5, 50
_ALL = 0.95


def describe(verdict: str, figures: Figures, also_hit: Sequence[str] = ()) -> str:
    """The verdict, and why. A file from elsewhere may lack some figures."""
    if verdict == UNKNOWN:
        return "unknown. The model draws nothing for this name that it does not draw without it."
    if not {"left", "disorder", "neighbours", "drift"} <= figures.keys():
        return f"{verdict}."
    said = [f"{verdict}.", *_own_pictures(figures)]
    shown = (r for r in _RUNGS if figures.get(r, 0) > MOST_LEFT_ON_A_RUNG or r == JUDGED)
    said += (_on_a_rung(figures, rung) for rung in shown if rung in figures)
    if figures.get(JUDGE_SEES) == 0:
        said.append("The second judge could not see it even without the eraser.")
    if {"unasked", "unasked_before"} <= figures.keys():
        said.append(
            f"Prompts that do not name it drew it in {figures['unasked_before']:.0%} of pictures "
            f"before, and {figures['unasked']:.0%} now."
        )
    return " ".join([*said, *_side_effects(figures, also_hit)])


def particulars(figures: Figures) -> list[str]:
    """What `describe` leaves out, for those who want the figures."""
    lines = [_on_a_rung(figures, rung) for rung in _RUNGS if rung in figures]
    if {"left", "rest"} <= figures.keys():
        lines.insert(0, f"Left: {figures['left']:.0%}. Rest of the prompt: {figures['rest']:.0%}.")
    if figures.get("together"):
        lines.append(f"Test pictures with another erased concept too: {figures['together']:.0f}.")
    if figures.get("drift") and "neighbours" in figures:
        lines.append(
            f"Other things' pictures changed by up to {figures['drift']:.0%}. The worst hit was "
            f"still drawn in {figures['neighbours']:.0%} of them."
        )
    return lines


def _own_pictures(figures: Figures) -> Iterator[str]:
    if is_ruined(figures):
        yield "The eraser ruins the pictures of prompts that name it."
        return
    yield f"It appeared in {_counted(figures['left'], figures.get('pictures'))}."
    if "rest" not in figures:
        yield "Look at some pictures to see that everything else is still drawn."
    elif figures["rest"] >= _ALL:
        yield "Everything else in them was still drawn."
    else:
        yield f"About {figures['rest']:.0%} of everything else in them was still drawn."


def _on_a_rung(figures: Figures, rung: str) -> str:
    count = _counted(figures[rung], figures.get(f"{rung}_pictures"))
    return f"{_RUNGS[rung]}, it appeared in {count}."


def _counted(share: float, pictures: float | None) -> str:
    """A picture may count in part, and several parts as one."""
    if not pictures:
        return f"{share:.0%} of the test pictures"
    count = max(round(share * pictures), share > MOST_LEFT)
    return f"{count:.0f} of {pictures:.0f} test picture{'s' * (pictures > 1)}"


def _side_effects(figures: Figures, also_hit: Sequence[str]) -> Iterator[str]:
    screened, opened = figures.get("screened"), figures.get("opened")
    if screened and opened:
        yield f"It acted on {opened:,.0f} of {screened:,.0f} other prompts."
    elif screened:
        yield f"It left all {screened:,.0f} other prompts alone."
    elif figures["drift"] == 0:
        yield "It left similar things alone."
    elif not also_hit:
        yield "It changes other pictures a little."
    if also_hit:
        shown = (json.dumps(hit[:_LONGEST_HIT], ensure_ascii=False) for hit in also_hit)
        first, *others = list(shown)[:_NAMED_HITS]
        more = " and more" * (len(also_hit) > _NAMED_HITS)
        if figures["neighbours"] < LEAST_KEPT:  # The check lists those that it lost first.
            yield f"It also erases {first}." + f" It changes {', '.join(others)}{more}." * bool(
                others
            )
        else:
            yield f"It also changes {', '.join([first, *others])}{more}."


class Remedy(NamedTuple):
    """Something to try. An editor offers it as a button if it has a label."""

    text: str
    label: str = ""
    settings: Mapping[str, str] = {}
    """What the button sets, or adds to a list."""


def remedies(
    verdict: str, tried: Sequence[str] = (), settings: Mapping[str, Any] | None = None,
    also_hit: Sequence[str] = (), gated: bool = True,
) -> list[Remedy]:  # fmt: skip
    """Only what neither `auto` has `tried`, nor the user with their `settings`."""
    if verdict == UNKNOWN:
        lora = "If a LoRA teaches it, load that LoRA first and type its trigger word."
        return [Remedy("Check the spelling."), Remedy(lora)]
    settings, found = settings or {}, list[Remedy]()
    if verdict == WEAK:
        if gated and settings.get("effort") != THOROUGH:
            text = f"Set effort to {THOROUGH}, which takes several times as long."
            found.append(Remedy(text, "Try harder", {"effort": THOROUGH}))
        if not settings.get("descriptions"):
            found.append(Remedy("Type any wording that still draws it into descriptions."))
        if not settings.get("example_prompts"):
            found.append(Remedy("Paste some prompts of your own into example_prompts."))
    if verdict == SPILLS:
        kept = str(settings.get("keep", ""))
        if new := [
            hit for hit in also_hit[:_NAMED_HITS] if hit not in kept and len(hit) < _LONGEST_HIT
        ]:
            label = f"Protect {new[0]}" if len(new) == 1 else "Protect these"
            keep = "\n".join(str(Concept((name,))) for name in new)
            found.append(Remedy("Add what must survive to keep.", label, {"keep": keep}))
        elif not kept:
            found.append(Remedy("Add what must survive to keep."))
    if verdict in (WEAK, SPILLS):
        if not settings.get("replace_with"):
            found.append(Remedy("Say what to draw in its place with replace_with."))
        if not _changed_strength(tried):
            found.append(Remedy(f"{'Raise' if verdict == WEAK else 'Lower'} the strength."))
    return found


def advice(verdict: str, tried: Sequence[str] = (), *more: Any, **named: Any) -> str:
    """`remedies` in one text."""
    return " ".join(remedy.text for remedy in remedies(verdict, tried, *more, **named))


def _changed_strength(tried: Sequence[str]) -> bool:
    lambdas = sum(each.startswith("lambda") for each in tried)
    return lambdas > 1 or any(each.startswith("strength") for each in tried)
