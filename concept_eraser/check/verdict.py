"""What the check's figures mean, and what to do about each verdict."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

ERASED, WEAK, SPILLS, UNKNOWN, UNCHECKED = "erased", "weak", "spills", "unknown", "unchecked"
POOR = (WEAK, SPILLS, UNKNOWN)

_MOST_LEFT = 0.06
"""Less than one picture in twelve: one clear sighting is too many."""
_MOST_LEFT_OF_MANY = 0.12
_MANY = 24
_MOST_UNASKED = 0.03
_LEAST_KEPT = 0.65
_MOST_DISORDER = 2.0
_LEAST_DETAIL = 0.3

Figures = Mapping[str, float]
"""
known:      the concept's margin on unedited pictures, over the most that made-up names get
pictures:   how many were sampled with the edit
left:       the share of them that still show it
unasked:    the share that show it among pictures of prompts that do not name it
unasked_before: the same without the edit. Both are absent if the model does not draw it unasked
rest:       the share of them that still show the rest of their prompt, if it can be told
disorder:   how much worse the edited pictures denoise than unedited ones
detail:     the same ratio, against the plainest unedited ones: a blank picture denoises too well
neighbours: the same share, for the other concept that fared worst
drift:      the largest change in a picture of those, as a share of its spread
"""


@dataclass(frozen=True)
class Finding:
    figures: Figures

    @property
    def verdict(self) -> str:
        if not self.figures["known"] > 1:
            return UNKNOWN
        if self.harm > 0:
            return SPILLS
        most = _MOST_LEFT_OF_MANY if self.figures.get("pictures", 0) >= _MANY else _MOST_LEFT
        unasked = self.figures.get("unasked", 0.0) > _MOST_UNASKED
        return WEAK if unasked or self.figures["left"] > most else ERASED

    @property
    def harm(self) -> float:
        """0 unless the pictures are ruined, or lose something other than the concept."""
        kept = (self.figures.get(name, 1.0) for name in ("rest", "neighbours"))
        return sum(max(0.0, 1 - share / _LEAST_KEPT) for share in kept) + _ruined(self.figures)

    @property
    def fault(self) -> float:
        """Orders poor erasers: lower is better."""
        left = self.figures["left"] + self.figures.get("unasked", 0.0)
        return left + self.harm + 0.25 * (self.harm > 0)


def in_doubt(left: float) -> bool:
    """Whether twice the pictures could turn `weak` into `erased`."""
    return _MOST_LEFT < left <= 2 * _MOST_LEFT_OF_MANY


def describe(verdict: str, figures: Figures) -> str:
    """The verdict and its figures in a sentence or two. A file from elsewhere may lack some."""
    if verdict == UNKNOWN:
        return "unknown. The model responds to this name no more than to a made-up one."
    if not {"left", "disorder", "neighbours", "drift"} <= figures.keys():
        return f"{verdict}."
    pictures = f"It was left in {figures['left']:.0%} of new pictures"
    if _ruined(figures):
        pictures = "The eraser ruins the pictures of prompts that name it."
    elif "rest" in figures:
        pictures += f", and the rest of the prompt in {figures['rest']:.0%}."
    else:
        pictures += ". The rest of the prompt was too faint to measure, so look at some pictures."
    if {"unasked", "unasked_before"} <= figures.keys():
        pictures += (
            f" Prompts that do not name it drew it in {figures['unasked_before']:.0%} of pictures "
            f"before, and {figures['unasked']:.0%} now."
        )
    if figures["drift"] == 0:
        return f"{verdict}. {pictures} Look-alikes and other concepts were untouched."
    return (
        f"{verdict}. {pictures} Other concepts' pictures changed by up to {figures['drift']:.0%}, "
        f"and the worst hit was still in {figures['neighbours']:.0%} of them."
    )


def _ruined(figures: Figures) -> bool:
    return figures["disorder"] > _MOST_DISORDER or figures.get("detail", 1.0) < _LEAST_DETAIL


ADVICE = {
    WEAK: "Raise the strength. Or fit it again with its other names after a |, with your "
    "own prompts as example_prompts, or with another replace_with.",
    SPILLS: "Lower the strength. Or fit it again with what must survive in keep, or with "
    "another replace_with.",
    UNKNOWN: "Check the spelling. If a LoRA teaches this concept, load that LoRA first "
    "and fit its trigger word.",
}
