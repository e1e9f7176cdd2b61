"""A saved fit comes back as it was, and a file that is not one is refused."""

import datetime as dt
import decimal
import errno
import json
import os
import threading
import uuid
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import jaxmix as jm
from jaxmix import coins, dice, gaussians

FORMAT_1 = Path(__file__).parent / "saved_format_1"
COINS = coins.Mixture([0.25, 0.75], [0.125, 0.5])
DICE = dice.Mixture([0.75, 0.25], [[0.5, 0.25, 0.25], [0, 0.5, 0.5]])
NOON = dt.datetime(2020, 2, 29, 12, 0, 0, 5)
OBJECTS = [
    *("é\0", 2**70, 0.5, True, NOON, NOON.replace(tzinfo=dt.UTC), NOON.date(), NOON.time()),
    *(dt.timedelta(-1, 2, 3), decimal.Decimal("1.10"), uuid.UUID(int=7), b"\xff", ("a", (1,))),
]


def objects(values):
    return np.fromiter(values, object)


def fit_of(mixture, **more):
    shape = mixture.batch_shape
    diagnostics = {"steps": np.full(shape, 7), "on/floor": np.full(shape, True)}
    return jm.Fit(mixture, np.full(shape, -1.5), np.zeros(shape, np.int32), diagnostics, **more)


BATCH = jax.tree.map(lambda x: np.stack([x, x * np.nan]), COINS)
SAVED = {
    "coins": fit_of(BATCH, unidentified="Why not.", groups=np.array(["2020", "2021"], "M8[D]")),
    "dice": fit_of(dice.Mixture([1], [np.eye(len(OBJECTS))[0]]), items=objects(OBJECTS)),
    "segment": fit_of(dice.Segment(DICE.probabilities, COINS), items=np.array(["a", "b", "東"])),
    "gaussians": gaussians.Mixture([1], [[1, 2]], [[[2, 1], [1, 3]]]),
}


def assert_same(found, wanted):
    assert jax.tree.structure(found) == jax.tree.structure(wanted)
    assert found.labels.keys() == wanted.labels.keys()
    for a, b in zip(*(jax.tree.leaves((x, x.labels)) for x in (found, wanted)), strict=True):
        np.testing.assert_array_equal(a, b, strict=True)
        assert list(map(type, a.flat)) == list(map(type, b.flat))


@pytest.mark.parametrize("name", SAVED)
def test_what_is_saved_comes_back_exactly(name, tmp_path):
    jm.save(tmp_path / "any name", SAVED[name])
    assert os.listdir(tmp_path) == ["any name"]
    assert_same(jm.load(tmp_path / "any name"), SAVED[name])


@pytest.mark.parametrize("name", SAVED)
def test_format_1_still_opens(name):
    assert_same(jm.load(FORMAT_1 / f"{name}.npz"), SAVED[name])


@pytest.mark.parametrize(
    "labels",
    [
        ["a", "b", "c"],
        pd.Series(["a", "b", "c"]),
        [3, 5, 8],
        [dt.date(2020, 1, day) for day in (1, 2, 3)],
        pd.date_range("2020-10-25", periods=3, freq="h", tz="UTC").to_series(),
    ],
    ids=["text", "pandas", "integers", "dates", "zoned"],
)
def test_a_loaded_fit_scores_a_later_log(labels, tmp_path):
    jm.save(tmp_path / "fit", fit_of(DICE, items=dice.from_pairs([0, 0, 1], labels).items))
    fit = jm.load(tmp_path / "fit")
    later = dice.from_pairs(["new", "new"], labels[1:], like=fit)
    np.testing.assert_allclose(fit.mixture.posterior(later), [[3 / 7, 4 / 7]])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (coins.from_counts([1, 2]), "not a Histogram"),
        (fit_of(DICE, items=pd.period_range("2020", periods=3, freq="Y")), "saved exactly"),
        (fit_of(DICE, items=["a"]), "one label for each face"),
        (fit_of(DICE).replace(diagnostics={"mine": object()}), "real numbers"),
    ],
    ids=["data", "periods", "items", "diagnostics"],
)
def test_what_would_not_come_back_is_refused(given, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        jm.save(tmp_path / "fit", given)
    assert not os.listdir(tmp_path)


def test_a_failed_save_keeps_the_older_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    jm.save(path := tmp_path / "fit", COINS)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*fit"):
        jm.save(path, DICE)
    assert os.listdir(tmp_path) == ["fit"]
    assert_same(jm.load(path), COINS)


def test_saving_keeps_links_permissions_and_pipes(tmp_path):
    (private := tmp_path / "private").touch(0o600)
    (link := tmp_path / "link").symlink_to(private)
    jm.save(link, COINS)
    assert link.is_symlink()
    assert private.stat().st_mode & 0o777 == 0o600

    os.mkfifo(pipe := tmp_path / "pipe")
    reader = threading.Thread(target=lambda: private.write_bytes(pipe.read_bytes()), daemon=True)
    reader.start()
    jm.save(pipe, DICE)
    reader.join(10)
    assert pipe.is_fifo()
    assert_same(jm.load(private), DICE)


def test_damage_is_found_or_harmless(tmp_path):
    whole, path = (FORMAT_1 / "segment.npz").read_bytes(), tmp_path / "fit"
    for at in range(0, len(whole), 17):
        path.write_bytes(whole[:at])
        with pytest.raises(ValueError, match="is damaged"):
            jm.load(path)
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :])
        try:
            found = jm.load(path)
        except ValueError:
            continue
        assert_same(found, SAVED["segment"])


class _Trap:
    def __reduce__(self):
        return pytest.fail, ("a file ran code",)


def header(**fields):
    return {"header": np.frombuffer(json.dumps({"jaxmix": "9.0"} | fields).encode(), np.uint8)}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (header(format=2), "format 2, from jaxmix '9.0'.*upgrade"),
        (header(format=1, family="os.getcwd"), "is damaged"),
        ({"items": objects([_Trap()])}, "is damaged"),
        ({"mixture.ends": np.ones((3, 3))}, "does not suit"),
        ({"status": np.array(17)}, "known status"),
    ],
    ids=["later", "family", "pickle", "shape", "status"],
)
def test_a_file_builds_nothing_but_a_fit(changes, message, tmp_path):
    with np.load(FORMAT_1 / "segment.npz") as arrays:
        np.savez(tmp_path / "fit.npz", **{**arrays, **changes})
    with pytest.raises(ValueError, match=message):
        jm.load(tmp_path / "fit.npz")
