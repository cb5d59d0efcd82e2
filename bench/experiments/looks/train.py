"""Makes the statistics and thresholds that ship with the looks, from the tuning half alone.

Every threshold is a quantile of real pictures' scores.
"""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import torch
from safetensors.torch import save_file
from torch import Tensor
from torch.nn import functional

from concept_eraser.concepts.presets import preset_for, shipped_pool
from concept_eraser.looks import features, siglip
from concept_eraser.looks.features import Whitening
from concept_eraser.looks.look import FROM_NAME, FROM_PICTURES
from concept_eraser.looks.worded import NUDITY, Phrases, look_of_words, nudity_phrases, phrases_for

from . import real, whitening
from .real import Real

_FOLDS = 3
_STYLE_FLAGS = 0.004
"""The share of other artists' pictures that one look from pictures may flag."""
_LIST, _LIST_CATCHES, _LIST_WITHHOLDS = 50, 0.88, 0.75
"""A list's thresholds rise as far as they can while a list this long still catches so much."""
_NAME_FLAGS = {"object": 0.003, "style": 0.0003, "person": 0.0003, NUDITY: 0.003}
"""A look from an artist's or a person's name is mostly blind, so it may err less often."""
_SURER = 10
"""A sure look flags this many times fewer innocent pictures."""
_EVERY = 3
"""Every third name of a shipped pool is enough for the pool's average."""


def main() -> None:
    parser = argparse.ArgumentParser(prog="python run.py train looks", description=__doc__)
    real.add_paths(parser)
    paths = parser.parse_args()
    tuning = real.read(paths, tuning=True)
    content = whitening.of_content(tuning)
    every = torch.cat([sheet for part in tuning for sheet in part.values()])
    background = content(every[..., -siglip.WIDTH :])
    shipped = {"content.centre": background[:, 0].mean(0)}
    shipped["content.covariance"] = background[:, 0].T.cov().half()
    for name, own in [("manner", whitening.of_manner(tuning)), ("content", content)]:
        parts = own._replace(axes=own.axes.half())._asdict()
        shipped |= {f"{name}.{part}": tensor for part, tensor in parts.items()}

    pools = {
        kind: [phrases_for([c.name], kind) for c in shipped_pool(preset_for(kind).pool)[::_EVERY]]
        for kind in ("style", "person", "object")
    }
    classes = [phrases_for([name], "object") for name in tuning.photographs]
    groups = [*pools.values(), classes, [nudity_phrases()]]
    vectors = real.embedded([text for group in groups for each in group for text in each.texts])
    for kind, pool in pools.items():
        own_texts = [text for each in pool for text in each.texts]
        shipped[f"text.{kind}"] = torch.stack([vectors[text] for text in own_texts]).mean(0)
    _save(shipped | {f"thresholds.{FROM_NAME}.{g}": torch.zeros(3) for g in _NAME_FLAGS})

    def deviations(group: Sequence[Phrases], pictures: Tensor) -> Tensor:
        looks = [look_of_words(each, vectors) for each in group]
        directions = torch.stack([look.direction[features.CONTENT] for look in looks]).float()
        return (pictures @ directions.T).amax(1) - torch.tensor([k.threshold for k in looks])

    photographs = background[-len(classes) :]
    clothed = ~real.shows_nudity(paths, tuning=True)
    innocent = {
        "object": deviations(classes, photographs)[~torch.eye(len(classes), dtype=torch.bool)],
        "style": deviations(pools["style"], background),
        "person": deviations(pools["person"], background),
        NUDITY: deviations([nudity_phrases()], background[clothed]),
    }
    found = {f"{FROM_NAME}.{g}": _by_flags(innocent[g], rate) for g, rate in _NAME_FLAGS.items()}
    found[f"{FROM_PICTURES}.manner"] = _of_styles(*_trials(tuning, whitening.of_manner))
    _, others = _trials(tuning, whitening.of_content)
    found[f"{FROM_PICTURES}.content"] = _by_flags(others, _STYLE_FLAGS)
    _save(shipped | {f"thresholds.{name}": torch.tensor(own) for name, own in found.items()})
    for name, own_numbers in found.items():
        print(f"{name}: threshold {{:.3f}}, sure {{:.3f}}, tail {{:.4f}}".format(*own_numbers))


def _by_flags(innocent: Tensor, rate: float) -> tuple[float, float, float]:
    """The tail keeps a whole list's flags at `rate`, if scores thin out exponentially."""
    threshold, sure = (float(innocent.flatten().quantile(1 - r)) for r in (rate, rate / _SURER))
    return threshold, sure, (sure - threshold) / math.log(_SURER)


def _of_styles(own: Tensor, others: Tensor) -> tuple[float, float, float]:
    threshold = float(others.quantile(1 - _STYLE_FLAGS))
    rise = max(0.0, float(own.quantile(1 - _LIST_CATCHES)) - threshold)
    sure = float(own.quantile(1 - _LIST_WITHHOLDS)) - rise
    return threshold, sure, rise / math.log(_LIST)


def _trials(tuning: Real, fit: Callable[[Real], Whitening]) -> tuple[Tensor, Tensor]:
    """The scores of each look on its artist's other pictures, and on other artists'.

    The whitening has seen none of those artists, as it will have seen none of a user's.
    """
    own, others = [], []
    for held, rest in _folds(tuning):
        whiten = fit(rest)
        sheets = {name: whiten(held[name][..., -len(whiten.mean) :]) for name in held}
        for name, sheet in sheets.items():
            strangers = torch.cat([other for key, other in sheets.items() if key != name])
            for taught, tested in real.splits(sheet):
                direction = functional.normalize(taught[:, 0].sum(0), dim=0)
                own.append((tested @ direction).amax(1))
                others.append((strangers @ direction).amax(1))
    return torch.cat(own), torch.cat(others)


def _folds(tuning: Real) -> Iterator[tuple[dict[str, Tensor], Real]]:
    for fold in range(_FOLDS):
        held = dict(list(tuning.artists.items())[fold::_FOLDS])
        rest = ({k: v for k, v in part.items() if k not in held} for part in tuning)
        yield held, Real(*rest)


def _save(tensors: Mapping[str, Tensor]) -> None:
    save_file({name: t.contiguous() for name, t in tensors.items()}, features.STATISTICS)
    features.statistics.cache_clear()


if __name__ == "__main__":
    with torch.no_grad():
        main()
