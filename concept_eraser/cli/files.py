"""`inspect`, `bundle`, `import` and `export`."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path
from typing import Any

from ..api import Edit, load
from ..edits.gated.eraser import Eraser
from ..edits.verdict import POOR as POOR_VERDICTS
from ..edits.verdict import UNCHECKED
from ..errors import EraserError
from ..files.bundles import save_bundles
from ..files.credits import Credits, read_credits
from ..files.format import encode
from ..files.gloce_import import import_gloce
from ..files.header import GloceFileError, read_header
from ..files.library import Library, contents_at, read_fitted
from ..files.lora import save_lora, settings_held, to_lora
from ..files.names import file_names, portable_names
from ..hosts.diffusers.backbones import backbone_of
from ..models.families import ANY_MODEL
from ..reports.explanation import printable
from ..reports.saving import sieves_left_out, write_bundle_report, write_export_report
from .result import DONE, FAILED, POOR, CommandResult
from .shared import look_data, open_model, say


def run_inspect(arguments: Namespace) -> CommandResult:
    cards = [_card(file) for path in arguments.files for file in contents_at(path).files.values()]
    verdicts = {concept["verdict"] for card in cards for concept in card.get("concepts", ())}
    code = DONE if verdicts.isdisjoint(POOR_VERDICTS) else POOR
    code = FAILED if any("error" in card for card in cards) else code
    more = ["To see what a file really blocks, use explain or check."] * bool(verdicts)
    return CommandResult({"files": cards}, "\n".join([*map(_described, cards), *more]), code)


def _card(path: Path) -> dict[str, Any]:
    try:
        fitted, header = read_fitted(path), read_header(path, None)
    except EraserError as error:
        return {"file": str(path), "error": str(error)}
    concepts = [
        {
            "concept": one.concept.name,
            "names": one.concept.names,
            "kind": one.kind,
            "method": one.method,
            "verdict": one.provenance.verdict,
            "figures": dict(one.provenance.figures),
            "replaced_with": one.provenance.mappings,
            "leaks": one.provenance.leaks,
            "words": one.provenance.words,
            "look": look_data(one),
            "checkpoint": one.provenance.checkpoint,
            "created": one.provenance.created,
            "family": one.architecture.family,
            "details": dict(one.provenance.details),
        }
        for one in fitted
    ]
    return {
        "file": str(path),
        "type": header.get("type"),
        "format": int(header.get("format")),
        "bytes": path.stat().st_size,
        "family": ", ".join(dict.fromkeys(one.architecture.family for one in fitted)),
        **read_credits(header.metadata),
        "concepts": concepts,
    }


def _described(card: dict[str, Any]) -> str:
    if "error" in card:
        lines = [card["file"], card["error"]]
    else:
        what = f"{card['type']} for {card['family']}"
        what = "words and looks for any model" if card["family"] == ANY_MODEL.family else what
        lines = [f"{card['file']}: {what}, {card['bytes'] / 1e6:.2f} MB"]
        lines += [f"{name}: {card[name]}" for name in ("author", "licence") if card[name]]
        lines += [
            f"{' | '.join(c['names'])} ({c['kind']}, {c['method']}): {c['verdict']}"
            + ", by its maker's claim" * (c["verdict"] != UNCHECKED)
            + f", for {c['family']}" * (c["family"] != card["family"])
            + "; it has a proven look" * c["look"]["proven"]
            + "".join(f"; {name}: {text}" for name, text in c["details"].items())
            for c in card["concepts"]
        ]
    return "\n  ".join(map(printable, lines))


def run_bundle(arguments: Namespace) -> CommandResult:
    given = load(*arguments.files)
    if not (erasers := [one for one in given if isinstance(one, Eraser)]):
        raise EraserError("These are all sieves, and a bundle holds gated erasers only.")
    if len(erasers) < len(given):
        say(sieves_left_out([one.concept.name for one in given if not isinstance(one, Eraser)]))
    credits = Credits(arguments.title, arguments.author, arguments.licence, arguments.description)
    saved = save_bundles(Library(arguments.out), erasers, credits)
    bundles = [bundle._replace(file=str(arguments.out / bundle.file)) for bundle in saved]
    data = [{"file": file, "concepts": [e.concept.name for e in own]} for file, own in bundles]
    poor = any(e.provenance.verdict in POOR_VERDICTS for _, own in bundles for e in own)
    return CommandResult({"bundles": data}, write_bundle_report(bundles), POOR if poor else DONE)


def run_import(arguments: Namespace) -> CommandResult:
    path, library = arguments.file, Library(arguments.out)
    try:
        read_fitted(path)
        name = library.add(path.read_bytes(), portable_names(path.name))
    except GloceFileError:
        answers = {name: getattr(arguments, name) for name in ("concept", "kind", "family")}
        if missing := [f"--{name}" for name, answer in answers.items() if not answer]:
            raise EraserError(
                f"'{path.name}' is one of GLoCE's files, which do not say what they erase or for "
                f"which model. Give {', '.join(missing)}."
            ) from None
        eraser = import_gloce(path, **answers, edit_negative=arguments.edit_negative)
        name = library.add(encode([eraser]), file_names(eraser.concept.name, arguments.family))
    return CommandResult({"file": str(arguments.out / name)}, f"It is {arguments.out / name}")


def run_export(arguments: Namespace) -> CommandResult:
    if all(isinstance(one, Eraser) for one in load(*arguments.files)):
        raise EraserError("A gated eraser cannot become a LoRA. Fit the concept with --sieve.")
    model = backbone_of(open_model(arguments))
    edit = Edit.of(model, arguments.files, arguments.strength, arguments.columns)
    for notice in edit.notices:
        say(notice)
    if not (sieves := edit.sieves):
        raise EraserError(f"None of these sieves is for {model.architecture}.")
    if edit.bank.members:
        say(f"{len(edit.bank.members):,} left out: a gated eraser cannot become a LoRA.")
    lora = to_lora(edit.deltas, arguments.rank)
    held = settings_held((arguments.strength, arguments.columns))
    path = save_lora(lora, sieves, arguments.out, arguments.name, held)
    return CommandResult(
        {"file": str(path), "lost": lora.error}, write_export_report(lora, path, held, False)
    )
