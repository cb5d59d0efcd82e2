"""The name gate, which opens when a prompt names the concept."""

from __future__ import annotations

from ..gate_type import Caution, GateType
from ..paired import PAIRED_LAYERS
from . import storage
from .gate import NameGate
from .reader import NameReader

_NEEDS_WORDS = Caution(
    "Erased in typed prompts, but not in blended conditioning or ready-made embeddings, since this "
    "model encodes the name much like other text"
)

GATE_TYPE = GateType(
    name="name",
    version=4,
    text_gate=NameGate,
    layers=PAIRED_LAYERS,
    write=storage.write,
    read=storage.read,
    reader=NameReader,
    caution=lambda gate: None if gate.spans else _NEEDS_WORDS,
)
