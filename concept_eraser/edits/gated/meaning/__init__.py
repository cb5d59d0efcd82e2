"""The meaning gate, which opens when a prompt names the concept or would have it drawn."""

from __future__ import annotations

from .. import name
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
