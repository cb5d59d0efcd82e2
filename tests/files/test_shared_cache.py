"""The disk cache of what a model's fits share."""

import os
import random

import pytest
import torch

from concept_eraser.files import shared
from concept_eraser.files.shared import SharedCache


@pytest.fixture
def computed():
    return []


@pytest.fixture
def get(tmp_path, computed):
    def get(what, model="model", value=1.0):
        def compute():
            computed.append(what)
            return {"x": torch.full([1000], value)}

        return SharedCache(tmp_path / "cache", model).get(what, compute)["x"]

    return get


def test_an_entry_is_computed_once_for_each_model(get, computed):
    values = [get("a"), get("a", value=2.0), get("a", "other", 3.0), get("b", value=4.0)]
    assert [float(x[0]) for x in values] == [1, 1, 3, 4]
    assert computed == ["a", "a", "b"]


def test_it_stays_within_its_size_by_dropping_what_was_used_longest_ago(
    get, computed, tmp_path, monkeypatch
):
    monkeypatch.setattr(shared, "MAX_BYTES", 13_000)
    for what in "abcadab":
        get(what)
        for path in (tmp_path / "cache").iterdir():  # Clocks are too coarse to rely on.
            os.utime(path, (0, path.stat().st_mtime - 10))
        assert sum(path.stat().st_size for path in (tmp_path / "cache").iterdir()) <= 13_000
    assert computed == list("abcdb")


def test_a_damaged_entry_is_computed_again(get, tmp_path):
    expected, rng = get("a"), random.Random(0)
    (path,) = (tmp_path / "cache").iterdir()
    for _ in range(50):
        data = bytearray(path.read_bytes())
        at = rng.randrange(len(data))
        data[at : at + rng.choice([1, 9999])] = rng.randbytes(1)
        path.write_bytes(data)
        assert torch.equal(get("a"), expected)


def test_nan_is_not_kept_and_a_folder_that_cannot_be_written_only_costs_time(
    get, computed, tmp_path
):
    get("a", value=float("nan"))
    (tmp_path / "cache").write_text("a file in the folder's place")
    assert get("a").isfinite().all()
    assert computed == ["a", "a"]
