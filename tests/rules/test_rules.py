"""The rules file, what it reserves, and its log."""

import json
import os
from dataclasses import replace

import pytest

from concept_eraser.errors import EraserError
from concept_eraser.files.format import encode
from concept_eraser.files.library import Library
from concept_eraser.rules import log
from concept_eraser.rules.book import RuleBook, RulesError
from support.command import run
from support.erasers import SMALL, random_eraser
from support.sieves import random_sieve

OTHER = replace(SMALL, family="sdxl")


@pytest.fixture
def book(library):
    (library.home / "school").mkdir(parents=True)
    for name, model in [("Ada", SMALL), ("Bo", SMALL), ("Ada", OTHER)]:
        Library(library.home / "school").save(random_eraser(name, model))
    return RuleBook([library.home])


def write(library, text="", **rules):
    """Twice in one tick of a coarse clock is still a change."""
    path = library.home / "rules.json"
    path.with_suffix(".new").write_text(
        text or json.dumps({"erasers": ["school/"]} | rules), "utf-8"
    )
    path.with_suffix(".new").replace(path)


def test_without_the_file_there_are_no_rules(book):
    assert book.in_force() is None and not book.reserved().places


@pytest.mark.parametrize(
    "text",
    [
        '\ufeff{"Erasers": "school", "on_hit": "Erase", "log": null}',
        '{"erasers": ["school\\\\ada.sd15.safetensors", " school/bo.sd15.safetensors"]}',
    ],
)
def test_rules_as_people_type_them(book, library, text):
    write(library, text)
    assert book.in_force().bank_for(SMALL).names == ["Ada", "Bo"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"erasers": ["school"],}', "not valid JSON.*line 1"),
        ('{"erasers": ["C:\\school"]}', "with / between"),
        ('["school"]', "must look like"),
        ('{"erasers": []}', "lists no erasers"),
        ('{"erasers": [""]}', "list of names"),
        ('{"erasers": ["school"], "erasers": ["x"]}', "twice"),
        ('{"erasers": ["school"], "on-hit": "refuse"}', "'on-hit' is not a rule"),
        ('{"erasers": ["school"], "on_hit": "block"}', "Give erase or refuse"),
        ('{"erasers": ["school"], "private": "no"}', "true or false"),
        ('{"erasers": ["school"], "log": "school"}', "log 'school' cannot be written"),
        ('{"erasers": ["school"], "log": "rules.json"}', "a file of its own"),
        ('{"erasers": ["school", "gone"]}', "'gone' was not found"),
    ],
)
def test_a_broken_rule_says_why(book, library, text, cause):
    write(library, text)
    with pytest.raises(RulesError, match=cause):
        book.in_force()


def test_a_name_that_notepad_changed_is_not_taken_for_no_rules(book, library):
    (library.home / "rules.json.txt").write_text("{}")
    with pytest.raises(RulesError, match="Rename it"):
        book.in_force()


def test_a_family_needs_every_concept_unless_it_is_allowed(book, library, sighted):
    write(library)
    with pytest.raises(RulesError, match=r"no eraser of Bo for SDXL.*'sdxl' to allow_families"):
        book.in_force().bank_for(OTHER)
    with pytest.raises(RulesError, match="'ltxv' to allow_families"):
        book.in_force().require_allowed("LTXV")
    assert run("rules", library.home, "--json").data["stopped"].keys() == {"sdxl"}
    write(library, allow_families=["SDXL", "ltxv"])
    assert book.in_force().bank_for(OTHER).names == ["Ada"]
    book.in_force().require_allowed("LTXV")
    assert run("rules", library.home).code == 0


def test_the_bank_is_kept_until_a_file_changes(book, library, model):
    write(library)
    first, school = book.in_force().bank_for(SMALL), Library(library.home / "school")
    assert book.in_force().bank_for(SMALL) is first
    path = school.home / school.save(random_eraser("Cy"))
    assert book.in_force().bank_for(SMALL).names == ["Ada", "Bo", "Cy"]
    path.write_bytes(path.read_bytes()[:-4] + b"oops")
    os.utime(path, ns=(1, 1))
    with pytest.raises(RulesError, match=r"cy\.sd15.* is damaged"):
        book.in_force().bank_for(SMALL)
    path.unlink()
    school.save(random_sieve(model))
    with pytest.raises(RulesError, match="is a sieve"):
        book.in_force().bank_for(SMALL)


def test_private_rules_name_nothing_to_their_users(book, library):
    write(library, private=True)
    assert not replace(library, reserved=book.reserved()).files()
    with pytest.raises(EraserError, match="not found"):
        replace(library, reserved=book.reserved()).resolve("school/ada.sd15.safetensors")
    with pytest.raises(RulesError, match="no eraser of 1 of their concepts"):
        book.in_force().bank_for(OTHER)
    (library.home / "school/bo.sd15.safetensors").write_bytes(b"")
    with pytest.raises(RulesError, match="A file in entry 1") as caught:
        book.in_force().bank_for(SMALL)
    assert "bo.sd15" not in str(caught.value) and "bo.sd15" in run("rules", library.home).err
    write(library, "{")
    assert not replace(library, reserved=book.reserved()).files()


def test_nothing_is_written_where_the_rules_look(book, library):
    data = encode([random_eraser()])
    write(library, erasers=["school", "Missing.safetensors"])
    own = replace(library, reserved=book.reserved())
    assert own.add(data, iter(["missing.safetensors", "free.safetensors"])) == "free.safetensors"
    for broken in ('{"erasers": ["."]}', "{"):
        write(library, broken)
        with pytest.raises(EraserError, match="house rules"):
            replace(library, reserved=book.reserved()).save(random_eraser())


def test_a_link_in_a_folder_of_the_rules_is_theirs_too(book, library, tmp_path_factory):
    (away := tmp_path_factory.mktemp("away") / "cy.safetensors").write_bytes(b"")
    (link := library.home / "school" / away.name).symlink_to(away)
    write(library)
    assert replace(library, reserved=book.reserved()).is_reserved(link)


def test_the_log_is_bounded_and_summed_up(book, library, monkeypatch):
    write(library, log="logs/hits.jsonl")
    path = book.in_force().rules.log
    monkeypatch.setattr(log, "MOST_BYTES", 2_000)
    for number in range(60):
        concept, who = "Ada" if number % 3 else "Bo", {"client": "a\x1b[2J\nb"}
        log.write_hit(path, concept, log.SEEN, "erase", who, None)
    kept = [line for part in path.parent.iterdir() for line in part.read_text().splitlines()]
    assert 15 < len(kept) < 40 and all(p.stat().st_size <= 2_000 for p in path.parent.iterdir())
    with path.open("a") as file:
        file.write('{"time": "2026\n')
    summary, shown = run("log", library.home, "--json").data, run("log", path).out
    assert (summary["hits"], summary["unreadable"]) == (len(kept), 1)
    assert summary["by_finding"] == {"seen": len(kept)}
    assert summary["by_concept"]["Ada"] == sum('"Ada"' in line for line in kept)
    assert "a [2J b" in shown and "\x1b" not in shown
    assert run("log", path, "--since", "2999-01-01").out.startswith("0 hits")
