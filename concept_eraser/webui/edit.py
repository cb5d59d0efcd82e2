"""Turns a job's picks into a bank and weight deltas for the model that is about to sample."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..edits.gated.bank import Bank, BankMember
from ..edits.notices import cautions
from ..edits.sieve.deltas import deltas_of, summed
from ..edits.sieve.sieve import Sieve
from ..files.bundles import switch_off
from ..files.header import ERASER, read_header
from ..files.library import Library
from ..hosts.common.plain.parts import Backbone
from ..models.fingerprint import digest
from ..models.protocol import Delta
from .request import Pick

HASH_LENGTH = 12


@dataclass(frozen=True)
class Edit:
    """What a job applies."""

    bank: Bank
    sieves: Sequence[Sieve]
    deltas: Mapping[str, Delta]
    hashes: Mapping[str, str]
    """Of each file that was read, by its name in the library."""
    notices: Sequence[str]


_last: dict[str, Edit] = {}
"""A bundle may be large, and the next batch usually wants the same."""


def edit_for(library: Library, picks: Sequence[Pick], off: str, model: Backbone) -> Edit:
    family, checkpoint = model.architecture.family, model.checkpoint()
    picks = [pick._replace(name=library.named(pick.name, family, pick.type)) for pick in picks]
    stamps = [library.stamp(pick.name, pick.type) for pick in picks]
    if (key := digest([picks, stamps, off, family, checkpoint, str(library)])) not in _last:
        forget()
        _last[key] = _load(library, picks, off, model, checkpoint)
    return _last[key]


def forget() -> None:
    _last.clear()


def short_hash(path: Path) -> str:
    """Of the file's tensors, as the host's hashes of LoRAs are."""
    stated = read_header(path, None).metadata.get("modelspec.hash_sha256", "")
    return "".join(filter(str.isalnum, stated.removeprefix("0x")))[:HASH_LENGTH]


def _load(
    library: Library, picks: Sequence[Pick], off: str, model: Backbone, checkpoint: str
) -> Edit:
    files, chosen, hashes = library.files(), [], {}
    for pick in dict.fromkeys(picks):
        for one, file in library.located(pick.name, model.architecture, pick.type):
            chosen.append((one, pick))
            if file not in hashes:
                hashes[file] = short_hash(files[file])
    optional = [one for one, pick in chosen if not pick.always]
    on, notices = switch_off(optional, off) if optional else ([], [])
    kept = set(map(id, on))
    chosen = [(one, pick) for one, pick in chosen if pick.always or id(one) in kept]
    bank = Bank(BankMember(one, pick.strength) for one, pick in chosen if pick.type == ERASER)
    # A sieve that is asked for twice keeps its higher strength, as an eraser does.
    sieves = {
        (one.concept, one.provenance.key, one.provenance.created): (one, pick)
        for one, pick in sorted(chosen, key=lambda pair: pair[1].strength)
        if pick.type != ERASER and pick.strength
    }.values()
    read = model.weight_reader()
    deltas = summed(deltas_of([one], read, pick.strength, pick.columns) for one, pick in sieves)
    own = [one for one, _ in sieves]
    notices += cautions([member.eraser for member in bank.members], checkpoint)
    return Edit(bank, own, deltas, hashes, notices + cautions(own, checkpoint))
