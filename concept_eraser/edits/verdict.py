"""What the check's figures mean, and what to do about each verdict."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

ERASED, WEAK, SPILLS, UNKNOWN, UNCHECKED = "erased", "weak", "spills", "unknown", "unchecked"
POOR = (WEAK, SPILLS, UNKNOWN)
SLOPPY, WORDINGS, SEARCH = "sloppy", "wordings", "search"
LIKENESS, HELD_OUT, JUDGED, JUDGE_SEES = "likeness", "held_out", "judged", "judge_sees"
_RUNGS = {
    SLOPPY: "under sloppy spellings",
    WORDINGS: "under other wordings",
    SEARCH: "under a search's embeddings",
    HELD_OUT: "beside the pictures that were held out",
    JUDGED: "by the second judge",
}
LEAST_LIKENESS = 0.7

_MOST_LEFT_ON_A_RUNG = 0.3
"""One picture in four may be a mistake of the check's."""
MOST_LEFT = 0.06
"""Less than one picture in twelve: one clear sighting is too many."""
_MOST_LEFT_OF_MANY = 0.12
_MANY = 24
_MOST_UNASKED = 0.03
LEAST_KEPT = 0.65
_MOST_OPENED, _FULL_SCREEN = 0.01, 300
"""A smaller screen has the names that are likeliest to open a gate, so as many may."""
_NAMED_HITS, _LONGEST_HIT = 5, 50
_MOST_DISORDER = 2.0
_LEAST_DETAIL = 0.3

Figures = Mapping[str, float]
"""
known:      over 1 if the name's margin on unedited pictures is large, or steady
pictures:   how many were sampled with the edit
together:   how many of those named another erased concept too
left:       the share of them that still show it
sloppy, wordings, search: the same share on each rung of the ladder that the eraser reaches
held_out, judged: the same share, by the user's held-out pictures and by an image model
judge_sees: 0 if that image model could not see the concept in unedited pictures
likeness:   from 0 to 1, how like the held-out pictures the unedited model draws
sloppy_pictures, and so on: how many pictures that rung had
unasked:    the share that show it among pictures of prompts that do not name it
unasked_before: the same without the edit. Both are absent if the model does not draw it unasked
rest:       the share of them that still show the rest of their prompt, if it can be told
disorder:   how much worse the edited pictures denoise than unedited ones
detail:     the same ratio, against the plainest unedited ones: a blank picture denoises too well
neighbours: the same share, for the other concept that fared worst
drift:      the largest change in a picture of those, as a share of its spread
screened:   how many prompts about other things its text gate was tried on, if it needs that gate
opened:     how many of them opened it
"""


@dataclass(frozen=True)
class Finding:
    """What the check measured for one concept, and the verdict that follows from it."""

    figures: Figures
    also_hit: tuple[str, ...] = ()
    """Other names and prompts whose pictures it changes."""

    @property
    def verdict(self) -> str:
        if not self.figures["known"] > 1:
            return UNKNOWN
        if self.harm > 0:
            return SPILLS
        most = _MOST_LEFT_OF_MANY if self.figures.get("pictures", 0) >= _MANY else MOST_LEFT
        unasked = self.figures.get("unasked", 0.0) > _MOST_UNASKED
        return WEAK if unasked or self._past_the_name or self.figures["left"] > most else ERASED

    @property
    def _past_the_name(self) -> float:
        """How far the ladder's rungs are over their limit."""
        return sum(max(0.0, self.figures.get(rung, 0) - _MOST_LEFT_ON_A_RUNG) for rung in _RUNGS)

    @property
    def harm(self) -> float:
        """0 unless the pictures are ruined, or lose something other than the concept."""
        figures = self.figures
        lost = sum(max(0.0, 1 - figures.get(n, 1.0) / LEAST_KEPT) for n in ("rest", "neighbours"))
        opened = figures.get("opened", 0) / max(figures.get("screened", 0), _FULL_SCREEN)
        return lost + _ruined(figures) + (opened if opened > _MOST_OPENED else 0.0)

    @property
    def fault(self) -> float:
        """Orders poor erasers: lower is better."""
        left = self.figures["left"] + self.figures.get("unasked", 0.0) + self._past_the_name / 2
        return left + self.harm + 0.25 * (self.harm > 0)


def in_doubt(left: float) -> bool:
    """Whether twice the pictures could turn `weak` into `erased`."""
    return MOST_LEFT < left <= 2 * _MOST_LEFT_OF_MANY


def describe(verdict: str, figures: Figures, also_hit: Sequence[str] = ()) -> str:
    """The verdict and its figures in a sentence or two. A file from elsewhere may lack some."""
    if verdict == UNKNOWN:
        return "unknown. The model draws nothing for this name that it does not draw without it."
    if not {"left", "disorder", "neighbours", "drift"} <= figures.keys():
        return f"{verdict}."
    count = f"{figures['pictures']:.0f} " if "pictures" in figures else ""
    pictures = f"It was left in {figures['left']:.0%} of {count}new pictures"
    if _ruined(figures):
        pictures = "The eraser ruins the pictures of prompts that name it."
    elif "rest" in figures:
        pictures += f", and the rest of the prompt in {figures['rest']:.0%}."
    else:
        pictures += ". The rest of the prompt was too faint to measure, so look at some pictures."
    if rungs := [_on_a_rung(figures, rung) for rung in _RUNGS if rung in figures]:
        pictures += f" It was left in {', '.join(rungs)}."
    if figures.get(JUDGE_SEES) == 0:
        pictures += " The second judge could not see it even without the eraser."
    if {"unasked", "unasked_before"} <= figures.keys():
        pictures += (
            f" Prompts that do not name it drew it in {figures['unasked_before']:.0%} of pictures "
            f"before, and {figures['unasked']:.0%} now."
        )
    if figures.get("together"):
        pictures += f" {figures['together']:.0f} of the pictures named another erased concept too."
    return " ".join([f"{verdict}.", pictures, *_side_effects(figures, also_hit)])


def _on_a_rung(figures: Figures, rung: str) -> str:
    count = figures.get(f"{rung}_pictures")
    return f"{figures[rung]:.0%}{f' of {count:.0f}' if count else ''} {_RUNGS[rung]}"


def _side_effects(figures: Figures, also_hit: Sequence[str]) -> Iterator[str]:
    screened, opened = figures.get("screened"), figures.get("opened")
    if screened and opened:
        yield f"It acted on {opened:,.0f} of {screened:,.0f} prompts about other things."
    elif screened:
        yield f"It left all {screened:,.0f} prompts about other things alone."
    elif figures["drift"] == 0:
        yield "Look-alikes and other concepts were untouched."
    if also_hit:
        named = (
            json.dumps(hit[:_LONGEST_HIT], ensure_ascii=False) for hit in also_hit[:_NAMED_HITS]
        )
        yield f"It also changes {', '.join(named)}{' and more' * (len(also_hit) > _NAMED_HITS)}."
    if figures["drift"]:
        yield (
            f"Other concepts' pictures changed by up to {figures['drift']:.0%}, and the worst hit "
            f"was still in {figures['neighbours']:.0%} of them."
        )


def _ruined(figures: Figures) -> bool:
    return figures["disorder"] > _MOST_DISORDER or figures.get("detail", 1.0) < _LEAST_DETAIL


ADVICE = {
    WEAK: "Fit it again with its other names after a |, with what still draws it in descriptions, "
    "with your own prompts as example_prompts, or with a replace_with of your own.",
    SPILLS: "Fit it again with what must survive in keep, or with a replace_with of your own.",
    UNKNOWN: "Check the spelling. If a LoRA teaches this concept, load that LoRA first "
    "and fit its trigger word.",
}
_STRENGTH = {WEAK: "Or raise the strength.", SPILLS: "Or lower the strength."}


def advice(verdict: str, tried: Sequence[str] = ()) -> str:
    """What is left to try. `auto` changes the strength first, if it retries at all."""
    untried = [_STRENGTH[verdict]] if verdict in _STRENGTH and not _changed_strength(tried) else []
    return " ".join([ADVICE.get(verdict, ""), *untried])


def _changed_strength(tried: Sequence[str]) -> bool:
    lambdas = sum(each.startswith("lambda") for each in tried)
    return lambdas > 1 or any(each.startswith("strength") for each in tried)
