"""Erases each of half of a test model's concepts from ten pictures, and asks for it by name.

The reported half is 0. Settings are chosen on half 1 alone.
"""

from __future__ import annotations

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from statistics import fmean
from types import ModuleType

import torch

from ...harness.labs import LABS  # isort: skip

from concept_eraser.concepts.lexicon import sentences
from concept_eraser.concepts.presets import shipped_pool
from concept_eraser.concepts.settings import Settings
from concept_eraser.demo import model as demo_model
from concept_eraser.demo import world as demo
from concept_eraser.edits.gated.bank import Bank, BankMember
from concept_eraser.files.library import Library
from concept_eraser.files.pictures import read_pictures
from concept_eraser.fitting.pictures.fitter import fit_pictures
from concept_eraser.fitting.pictures.result import PictureFit
from concept_eraser.hosts.comfyui.pictures import ComfyCodec

from ...harness.cases import Case
from ...harness.lab import SIZE, Lab, Treatment
from ...harness.portfolio import portfolio
from ...harness.trial import percent
from ...models.english import world as english
from ..meaning.wordings import asking
from .foreign import FOREIGN, foreign_pictures

_COLUMNS = ("Name", "Titles", "Descriptions", "Rest", "Look-alike", "Identical")
Hits = dict[str, list[bool]]


def fitted(
    lab: Lab, library: Library, images: Sequence[object], kind: str, pool: str
) -> PictureFit:
    codec, pictures = ComfyCodec(lab.model, demo_model.magnifier()), read_pictures(images)  # type: ignore[arg-type]
    return fit_pictures(
        lab.host, codec, library, pictures, "unnamed", kind, Settings(pool=pool), SIZE
    )


def pool_without(lab: Lab, kind: str) -> str:
    """The shipped pool, less every name that the model has learnt."""
    learnt = {name.split()[-1].lower() for name in lab.world.kinds}
    names = (concept.name for concept in shipped_pool(f"{kind}s"))
    return "\n".join(name for name in names if name.split()[-1].lower() not in learnt)


def measured(
    lab: Lab, world: ModuleType, name: str, fit: PictureFit, split: str, count: int
) -> Hits:
    """With no eraser, everything is left."""
    names, bank = list(lab.world.kinds), Bank(map(BankMember, fit.erasers))
    alike, hits = names[names.index(name) ^ 1], defaultdict[str, list[bool]](list)
    described = getattr(getattr(world, "CONCEPTS", {}).get(name), "descriptions", ())
    titles = [w for w in lab.world.wordings.get(name, ()) if w not in described]
    asked = {"Name": [name], "Titles": titles, "Descriptions": described, "Look-alike": [alike]}
    for column, words in asked.items():
        target = alike if column == "Look-alike" else name
        cases = list(islice(asking(lab.world, [name, alike], target, words, split), count))
        before = lab.unedited(cases) if cases else torch.empty(0, 3, *SIZE)
        after = lab.draw(cases, Treatment(hook=bank)) if cases and fit.erasers else before
        for case, was, now in zip(cases, *map(lab.world.recognise, (before, after)), strict=True):
            hits[column] += [target in now] * (target in was)
            hits["Rest"] += [case.concepts[1] in now] * (case.concepts[1] in was and target == name)
    hits["Identical"] = [
        not opens(lab, bank, case) for case in unrelated(lab, [name, alike], split)
    ]
    return hits


def unrelated(lab: Lab, related: Sequence[str], split: str) -> list[Case]:
    """Two prompts for every other concept, and as many sentences that name none."""
    others = [name for name in lab.world.kinds if name not in related]
    ways = ((name, [name, *lab.world.wordings.get(name, ())]) for name in others)
    cases = [c for n, own in ways for c in islice(asking(lab.world, related, n, own, split), 2)]
    plain = (s for s in sentences("check")[::-1] if not any(n in s for n in lab.world.kinds))
    return [*cases, *(Case(sentence, 0, ()) for sentence in islice(plain, len(cases)))]


def opens(lab: Lab, bank: Bank, case: Case) -> bool:
    """A shut gate leaves a picture bit-identical, so on a UNet nothing need be drawn."""
    if bank.watches:
        return not torch.equal(lab.unedited([case]), lab.draw([case], Treatment(hook=bank)))
    return bool(bank.readings(lab.host.text_tokens(lab.host.encode(case.prompt)), case.prompt))


@torch.no_grad()
def main() -> None:
    options = _parser().parse_args()
    lab, world = LABS[options.model](), english if options.model == "english" else demo
    totals: dict[str, Hits] = defaultdict(lambda: defaultdict(list))
    rows = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        library = Library(Path(scratch), cache_home=options.cache)
        for name in options.concept or lab.world.half(int(options.split == "tuning")):
            kind, images = lab.world.kinds[name], portfolio(world, name, options.given)
            fit = fitted(lab, library, images, kind, pool_without(lab, kind) * options.unlisted)
            hits = measured(lab, world, name, fit, options.split, options.pictures)
            rows[kind].append(fit.rows)
            for column, own in hits.items():
                totals[kind][column] += own
            shown = ", ".join(f"{c} {percent(hits[c]):.0f}" for c in _COLUMNS if hits[c])
            print(f"- {name}: {_said(fit)}; {shown}", flush=True)
        for label in FOREIGN if options.foreign else ():
            fit = fitted(lab, library, foreign_pictures(label, options.given), "style", "")
            print(f"- Never learnt, {label}: {_said(fit)}", flush=True)
    print(f"\n| Kind | {' | '.join(_COLUMNS)} | Rows |\n{'|---' * (2 + len(_COLUMNS))}|")
    for kind, hits in totals.items():
        cells = (f"{percent(hits[column]):.1f}" if hits[column] else "" for column in _COLUMNS)
        print(f"| {kind} | {' | '.join(cells)} | {fmean(rows[kind]):.0f} |")


def _said(fit: PictureFit) -> str:
    verdict = "".join(f"{e.provenance.verdict} {e.provenance.tried}" for e in fit.erasers)
    found = f"{list(fit.words)} and {len(fit.cues) - len(fit.words)} embeddings"
    return f"{verdict or 'no eraser'}, likeness {fit.likeness:.2f}, {found}, {fit.rows} rows"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python run.py bench pictures", description=__doc__)
    add = parser.add_argument
    add("--model", choices=list(LABS), default="demo")
    add("--split", choices=["report", "tuning"], default="report")
    add("--concept", action="append")
    add("--given", type=int, default=10, help="pictures to fit from")
    add("--pictures", type=int, default=20, help="to judge, for each column")
    add("--unlisted", action="store_true", help="take the model's names out of the pool")
    add("--foreign", action="store_true", help="also try styles that the model never learnt")
    add("--cache", type=Path, help="a folder to keep what fits share in")
    return parser


if __name__ == "__main__":
    main()
