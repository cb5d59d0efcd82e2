"""Settings and the command's flags. The nodes and the tab are tested with their hosts."""

from dataclasses import asdict, fields

import pytest

from concept_eraser import EraserError, Settings, SieveSettings
from concept_eraser.cli.arguments import flag_of, parser
from concept_eraser.cli.shared import settings_of
from concept_eraser.concepts.settings import SETTINGS, SIEVE_SETTINGS, settings_from
from support.command import run

EVERY = [*SETTINGS, *SIEVE_SETTINGS]
LIMITED = [control for control in EVERY if control.kind in (int, float)]


def test_no_field_lacks_its_declaration():
    names = [field.name for group in (Settings, SieveSettings) for field in fields(group)]
    assert [control.name for control in EVERY] == [name for name in names if name != "sieve"]


def test_untouched_controls_give_the_very_defaults():
    """By `repr`, since 0 and 0.0 give different cache keys."""
    shown = settings_from({control.name: control.initial for control in EVERY})
    assert (
        repr(shown) == repr(settings_of(parser().parse_args(["fit", "demo"]))) == repr(Settings())
    )


@pytest.mark.parametrize("control", EVERY, ids=lambda control: control.name)
def test_each_flag_changes_its_own_setting_and_no_other(control):
    def flat(settings):
        return asdict(settings) | asdict(settings.sieve) | {"sieve": None}

    value = control.options[-1] if control.choices else "a {}" if control.holds else "1"
    given = [flag_of(control)] + [value] * (control.kind is not bool)
    changed = flat(settings_of(parser().parse_args(["fit", "demo", *given]))).items()
    assert [name for name, _ in changed - flat(Settings()).items()] == [control.name]


@pytest.mark.parametrize("control", LIMITED, ids=lambda control: control.name)
def test_the_command_refuses_what_python_does(control):
    settings_from({control.name: control.most})
    with pytest.raises(EraserError, match=control.name) as refusal:
        settings_from({control.name: control.most + 1})
    ran = run("fit", "demo", "a", flag_of(control), control.most + 1)
    assert ran.code == 1 and str(refusal.value) in ran.err
