"""The meaning gate, which opens when a prompt names the concept or would have it drawn."""

from __future__ import annotations

from dataclasses import replace

from ....concepts.words import phrase_of
from .. import name
from ..eraser import Eraser
from ..gate_type import GateType
from ..paired import PAIRED_LAYERS
from . import storage
from .gate import MeaningGate
from .reader import MeaningReader

GATE_TYPE = GateType(
    name="meaning",
    version=5,
    text_gate=MeaningGate,
    layers=PAIRED_LAYERS,
    write=storage.write,
    read=storage.read,
    reader=MeaningReader,
    caution=lambda gate: None if gate.probes else name.GATE_TYPE.caution(gate.name),
)


def without_guesses(eraser: Eraser) -> Eraser:
    """With only its name gate, and the wordings that a person wrote."""
    if not isinstance(gate := eraser.text_gate, MeaningGate):
        return eraser
    found = set(map(phrase_of, eraser.provenance.leaks))
    written = tuple(phrase for phrase in gate.wordings if phrase not in found)
    return replace(eraser, text_gate=MeaningGate(gate.name, wordings=written))
