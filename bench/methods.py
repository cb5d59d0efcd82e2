"""Every method in the comparison, with the settings that its tuning chooses from."""

from __future__ import annotations

import hashlib
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from concept_eraser.concepts.settings import Settings
from concept_eraser.files.library import Library
from concept_eraser.fitting import Fit, fit_erasers
from concept_eraser.gated.bank import Applied, Bank
from concept_eraser.gated.eraser import Eraser

from .baselines.closed_form import rece, uce
from .baselines.common import templates
from .baselines.esd import esd
from .baselines.leace import leace
from .baselines.mace import mace
from .deck import KINDS
from .lab import UNEDITED, Edit, Lab

POOL = ", ".join(KINDS)
"""The demo model's vocabulary, in place of the shipped pools, most of which it does not know."""


class Method(NamedTuple):
    make: Callable[..., Edit]
    """Takes the lab, the concepts to erase, and one of the settings."""
    grid: Sequence[dict[str, Any]] = ({},)


def fit(lab: Lab, concepts: Sequence[str], kind: str, method: str, **settings: Any) -> Fit:
    """Through the product's own entry point. Fits share a cache, as in one user's library."""
    library = Library(Path(_folder().name))
    for path in library.files().values():
        path.unlink()
    chosen = replace(Settings(pool=POOL), **settings)
    return fit_erasers(lab.host, library, ", ".join(concepts), kind, method, chosen)


@cache
def _folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory()


def _ours(method: str, lab: Lab, concepts: Sequence[str], **settings: Any) -> Edit:
    fits = []
    for kind in dict.fromkeys(KINDS[name] for name in concepts):
        names = [name for name in concepts if KINDS[name] == kind]
        if method == "gloce":  # It has no compound prompts of its own.
            settings |= {"templates": "\n".join(templates(names[0])[1:4]), "steps": 12}
        fits.append(fit(lab, names, kind, method, **settings))
    erasers = [eraser for each in fits for eraser in each.erasers]
    return Edit(
        hook=Bank(map(Applied, erasers)),
        rows=sum(eraser.provenance.rows for eraser in erasers),
        replay_seconds=sum(each.replay_seconds for each in fits),
        identity=_identity(erasers),
        notes=tuple(f"{e.concept.name}: {'; '.join(e.provenance.tried)}" for e in erasers),
    )


def _identity(erasers: Sequence[Eraser]) -> str:
    state = hashlib.sha256()
    for eraser in erasers:
        for part in [*eraser.layers.values(), (eraser.text_gate or ())[:3]]:
            for tensor in part:
                state.update(tensor.numpy().tobytes())
    return state.hexdigest()


def _negative(lab: Lab, concepts: Sequence[str], weight: float) -> Edit:
    return Edit(negative=", ".join(lab.host.weighted(name, weight) for name in concepts))


def _grid(**choices: Sequence[Any]) -> list[dict[str, Any]]:
    return [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]


METHODS = {
    "unedited": Method(lambda lab, concepts: UNEDITED),
    "negative prompt": Method(_negative, _grid(weight=[2.0, 1.5, 1.0])),
    "UCE": Method(uce, _grid(preserve=[0.1, 0.3, 1.0, 3.0, 10.0])),
    "RECE": Method(rece, _grid(preserve=[0.3, 1.0, 3.0], rounds=[3, 1])),
    "ESD": Method(esd, _grid(rate=[3e-3, 1e-3, 3e-4])),
    "LEACE": Method(leace, _grid(strength=[1.5, 1.0], both_rows=[False, True])),
    "MACE": Method(mace, _grid(preserve=[0.1, 0.3, 1.0], rate=[2e-2, 3e-3])),
    "gloce": Method(partial(_ours, "gloce"), _grid(tau1=[0.5, 1.0, 1.75])),
    "paired": Method(partial(_ours, "paired")),
    "auto": Method(partial(_ours, "auto")),
}
