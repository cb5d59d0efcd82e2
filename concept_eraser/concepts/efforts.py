"""How much work a gated eraser's fit does, at each value of the setting effort."""

from __future__ import annotations

from typing import NamedTuple


class Effort(NamedTuple):
    """The sizes of the parts of a fit that cost time."""

    wordings: int
    """Prompts with the concept that the edit is fitted on."""
    twice: bool
    """Whether a UNet's layers replay each of them twice."""
    forced_pairs: int
    """How often a transformer is run on one of them, for three rows each time."""
    tokens: int
    """At each of a UNet's layers, however many wordings share them. A wide one gets more."""
    pictures: int
    contexts: int
    """Prompts for each rarer spelling of the name."""
    words: int
    """Of the vocabulary, to search for other wordings. With none, the gate has no probe."""
    shortlist: int
    """The names of a pool that are read one by one."""
    budget: int
    """Denoiser rows for one concept, retries included. With none, it is not checked."""


QUICK, NORMAL, THOROUGH = "quick", "normal", "thorough"
EFFORTS = {
    NORMAL: Effort(32, True, 48, 6_144, 4, 3, 8_192, 64, 1_000),
    QUICK: Effort(12, False, 20, 1_024, 4, 2, 0, 64, 0),
    THOROUGH: Effort(84, False, 66, 6_336, 8, 7, 16_384, 400, 4_000),
}
