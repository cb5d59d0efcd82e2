"""What the check's figures mean."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

ERASED, WEAK, SPILLS, UNKNOWN, UNCHECKED = "erased", "weak", "spills", "unknown", "unchecked"
POOR = (WEAK, SPILLS, UNKNOWN)
SLOPPY, WORDINGS, SEARCH = "sloppy", "wordings", "search"
LIKENESS, HELD_OUT, JUDGED, JUDGE_SEES = "likeness", "held_out", "judged", "judge_sees"
RUNGS = (SLOPPY, WORDINGS, SEARCH, HELD_OUT, JUDGED)
LEAST_LIKENESS = 0.7

MOST_LEFT_ON_A_RUNG = 0.3
"""One picture in four may be a mistake of the check's."""
MOST_LEFT = 0.06
"""Less than one picture in twelve: one clear sighting is too many."""
_MOST_LEFT_OF_MANY = 0.12
_MANY = 24
_MOST_UNASKED = 0.03
LEAST_KEPT = 0.65
_MOST_OPENED, _FULL_SCREEN = 0.01, 300
"""A smaller screen has the names that are likeliest to open a gate, so as many may."""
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
        return sum(max(0.0, self.figures.get(rung, 0) - MOST_LEFT_ON_A_RUNG) for rung in RUNGS)

    @property
    def harm(self) -> float:
        """0 unless the pictures are ruined, or lose something other than the concept."""
        figures = self.figures
        lost = sum(max(0.0, 1 - figures.get(n, 1.0) / LEAST_KEPT) for n in ("rest", "neighbours"))
        opened = figures.get("opened", 0) / max(figures.get("screened", 0), _FULL_SCREEN)
        return lost + is_ruined(figures) + (opened if opened > _MOST_OPENED else 0.0)

    @property
    def fault(self) -> float:
        """Orders poor erasers: lower is better."""
        left = self.figures["left"] + self.figures.get("unasked", 0.0) + self._past_the_name / 2
        return left + self.harm + 0.25 * (self.harm > 0)


def in_doubt(left: float) -> bool:
    """Whether twice the pictures could turn `weak` into `erased`."""
    return MOST_LEFT < left <= 2 * _MOST_LEFT_OF_MANY


def is_ruined(figures: Figures) -> bool:
    return figures["disorder"] > _MOST_DISORDER or figures.get("detail", 1.0) < _LEAST_DETAIL
