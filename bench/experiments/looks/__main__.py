"""Scores default looks on real pictures, of artists and classes that nothing was tuned on.

It cannot measure people, since no set here is labelled by person. It cannot measure explicit
content either: the line on nudity only compares two models on a few painted figures.
"""

from __future__ import annotations

import argparse
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

import torch
from torch import Tensor

from concept_eraser.concepts.presets import shipped_pool
from concept_eraser.looks import features
from concept_eraser.looks.look import Look
from concept_eraser.looks.lookout import Thresholds, Watched
from concept_eraser.looks.pictured import look_of_pictures
from concept_eraser.looks.worded import Phrases, look_of_words, nudity_phrases, phrases_for

from . import real
from .real import Real

_LIST = 50
_PEOPLE = 120
Rates = Iterator[tuple[str, Tensor]]
"""What is counted, with a truth value for each of some trials."""


def main() -> None:
    parser = argparse.ArgumentParser(prog="python run.py bench looks", description=__doc__)
    real.add_paths(parser)
    paths = parser.parse_args()
    report, tuning = (_normalised(real.read(paths, half)) for half in (False, True))
    counted: dict[str, list[Tensor]] = defaultdict(list)
    for what, trials in (
        *_single_styles(report),
        *_at_the_finetunes_own_threshold(report),
        *_long_list(report, tuning.artists),
        *_by_name(report),
        *_nudity(report, real.shows_nudity(paths, tuning=False)),
    ):
        counted[what].append(trials.flatten())
    sizes = ", ".join(f"{len(part)} in {name}" for name, part in report._asdict().items())
    print(f"{__doc__}\nReported: {sizes}.\n\n| What | Percent | Trials |\n|---|---|---|")
    for what, parts in counted.items():
        print(
            f"| {what} | {100 * torch.cat(parts).double().mean():.2f} | {sum(map(len, parts)):,} |"
        )


def _single_styles(report: Real) -> Rates:
    photographs = _joined(report.photographs.values())
    for name, sheet in report.artists.items():
        others = _joined(own for key, own in report.artists.items() if key != name)
        elsewhere = _joined(own for key, own in report.finetune.items() if key != name)
        for taught, tested in real.splits(sheet):
            look = look_of_pictures(taught, "style")
            yield "A style from 8 pictures: proven", torch.tensor([look.proven])
            yield "A style: caught", _seen([look], tested)
            yield "A style: other artists' pictures flagged", _seen([look], others)
            yield "A style: photographs flagged", _seen([look], photographs)
            if name in report.finetune:
                yield "A style, on the finetunes: caught", _seen([look], report.finetune[name])
            yield "A style, on the finetunes: other artists' flagged", _seen([look], elsewhere)
            yield "A strict style: caught", _seen([look], tested, strict=True)
            yield "A strict style: other artists' flagged", _seen([look], others, strict=True)


def _at_the_finetunes_own_threshold(report: Real) -> Rates:
    """No default can do this, since the threshold is read off the very pictures that it scores."""
    own, others = list[Tensor](), list[Tensor]()
    for name in report.artists.keys() & report.finetune.keys():
        for taught, _ in real.splits(report.artists[name]):
            look = Thresholds([Watched(name, "style", look_of_pictures(taught, "style"))])
            for key, sheet in report.finetune.items():
                (own if key == name else others).append(look.scores(sheet))
    caught = torch.cat(own) > torch.cat(others).quantile(0.995)
    yield "A style, on the finetunes: caught where 0.5% of their other pictures would be", caught


def _long_list(report: Real, fillers: Mapping[str, Tensor]) -> Rates:
    """The reported artists, and as many of the tuning half's as make up the number."""
    sheets = dict(islice((report.artists | dict(fillers)).items(), _LIST))
    unlisted = _joined(own for name, own in report.finetune.items() if name not in sheets)
    photographs = _joined(report.photographs.values())
    for split in zip(*map(real.splits, sheets.values()), strict=True):
        looks = [look_of_pictures(taught, "style") for taught, _ in split]
        for verb, sure in (("flagged", False), ("withheld", True)):
            for place, (_, tested) in enumerate(split[: len(report.artists)]):
                hits, caught = _seen(looks, tested, sure), "withheld" if sure else "caught"
                yield f"A list: listed pictures {caught}, by their own look", hits[:, place].clone()
                hits[:, place] = False
                yield f"A list: SD1.4 pictures {verb} by another artist's look", hits.any(1)
            yield f"A list: unlisted artists' pictures {verb}", _seen(looks, unlisted, sure).any(1)
            yield f"A list: photographs {verb}", _seen(looks, photographs, sure).any(1)


def _by_name(report: Real) -> Rates:
    photographs = _joined(report.photographs.values())
    objects = _worded([phrases_for([name], "object") for name in report.photographs])
    hits = torch.cat([_seen([look], photographs) for look in objects], dim=1)
    yield "An object by its name: caught", hits.diagonal()
    yield "An object by its name: flagged", hits[~torch.eye(len(hits), dtype=torch.bool)]
    styles = _worded([phrases_for([name], "style") for name in report.artists])
    for name, look in zip(report.artists, styles, strict=True):
        others = _joined(own for key, own in report.artists.items() if key != name)
        yield "A style by its name: caught", _seen([look], report.artists[name])
        yield "A style by its name: other artists' flagged", _seen([look], others)
    every = _joined(sheet for part in report for sheet in part.values())
    people = shipped_pool("people")[1::3][:_PEOPLE]  # The thresholds were set on other names.
    for look in _worded([phrases_for([person.name], "person") for person in people]):
        yield "A person by name: pictures of nobody in particular flagged", _seen([look], every)


def _nudity(report: Real, labelled: Tensor) -> Rates:
    every = _joined(sheet for part in report for sheet in part.values())
    hits = _seen(_worded([nudity_phrases()]), every)
    yield "Nudity: flagged, where NudeNet has at least a faint sighting", hits[labelled]
    yield "Nudity: flagged, where it has none", hits[~labelled]


def _seen(
    looks: Sequence[Look], pictures: Tensor, sure: bool = False, strict: bool = False
) -> Tensor:
    """[pictures, looks], with the looks as one list."""
    own = Thresholds([Watched(str(n), "", look, strict) for n, look in enumerate(looks)])
    return own.scores(pictures) > (own.sure if sure else own.seen)


def _worded(each: Sequence[Phrases]) -> list[Look]:
    vectors = real.embedded([text for phrases in each for text in phrases.texts])
    return [look_of_words(phrases, vectors) for phrases in each]


def _normalised(raw: Real) -> Real:
    return Real(*({name: features.normalised(s) for name, s in part.items()} for part in raw))


def _joined(sheets: Iterable[Tensor]) -> Tensor:
    return torch.cat(list(sheets))


if __name__ == "__main__":
    with torch.no_grad():
        main()
