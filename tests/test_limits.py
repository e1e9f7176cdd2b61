"""Input past each limit in docs/limits.md is refused, in a process with little memory."""

import contextlib
import io
import json
import os
import subprocess
import sys
import zipfile
from functools import partial
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pytest
from scipy.sparse import coo_array

import jaxmix as jm
from jaxmix import coins, dice, gaussians
from jaxmix._cli import main

ROOT = Path(__file__).parents[1]
MEMORY = 2 * 2**30
HUGE = 10**15

COIN, DIE = coins.Mixture([1], [0.5]), dice.Mixture([1], [[0.5, 0.5]])
GAUSSIAN = gaussians.Mixture([1], [[0]], [[[1]]])
TOSSES, ONE = coins.from_counts([5, 6, 7, 8]), partial(coins.fit, k=1, method="moments")


def command(name, contents, *options):
    """Run a command on text, or on what a function writes, and raise what it prints."""
    path = Path("input")
    if callable(contents):
        contents(path)
    else:
        path.write_text(contents)
    with contextlib.redirect_stderr(io.StringIO()) as errors, pytest.raises(SystemExit, match="2"):
        main([name, str(path), *map(str, options)])
    raise ValueError(errors.getvalue())


def large_file(path):
    path.touch()
    os.truncate(path, 2**31 + 1)  # a hole, which takes no room on the disk


def stray_cell(path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "heads"
    book.save(path)


def packed_workbook(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("xl/worksheets/sheet1.xml", "")
        archive.filelist[0].file_size = 2**31 + 1  # packing that much would take seconds


def packed_parquet(path):
    column = pl.repeat(True, 2 * 10**6, eager=True)
    pl.DataFrame({f"{i}": column for i in range(101)}).write_parquet(path)


def one_long_group():
    rows = np.arange(40_000)
    coins.histogram(rows, 10**6, by=np.maximum(rows, 20_000))


def study(m):
    return (ROOT / "examples" / "study.toml").read_text().replace("100_000", str(m))


CASES = {
    "coins: k": (lambda: coins.fit(TOSSES, HUGE), "20"),
    "coins: tosses": (lambda: coins.histogram([1], HUGE), "2,147,483,647"),
    "coins: groups": (one_long_group, "100,000,000"),
    "coins: outcomes": (lambda: COIN.sample(0, HUGE, 10**9), "2,097,152"),
    "coins: one by one": (lambda: COIN.sample(0, 10**8, 10**9), "16,777,216"),
    "coins: like": (lambda: COIN.sample_like(0, coins.histogram([1], 10**9, HUGE)), "2,097,152"),
    "dice: k": (lambda: dice.fit(dice.rolls([[0, 1]]), HUGE), "100"),
    "dice: faces": (lambda: dice.rolls([[0, 1]], HUGE), "50,000,000"),
    "dice: units": (lambda: dice.from_counts(coo_array((HUGE, 2))), "100,000,000"),
    "dice: k by faces": (lambda: dice.fit(dice.rolls([[0, 1, 2]], 5 * 10**7), 3), "100,000,000"),
    "dice: rolls": (lambda: DIE.sample(0, 10**8, 1000), "250,000,000"),
    "gaussians: dimension": (lambda: gaussians.points(np.eye(101)), "100"),
    "gaussians: sample": (lambda: GAUSSIAN.sample(0, HUGE), "268,435,456"),
    "resamples": (lambda: jm.bootstrap(0, TOSSES, ONE, n_resamples=HUGE), "268,435,456"),
    "results": (lambda: jm.simulate(0, COIN, ONE, m=9, aperture=1, n_replicates=2**28), "4 GiB"),
    "batch": (lambda: jm.simulate(0, COIN, ONE, m=9, aperture=1, batch=HUGE), "16,777,216"),
    "--k": (lambda: command("gaussians", "x\n1\n3\n7\n", "--k", HUGE), "2"),
    "--resamples": (lambda: command("coins", "", "--resamples", HUGE), "1,000,000"),
    "file: bytes": (lambda: command("coins", large_file), "2,147,483,648"),
    "file: columns": (lambda: command("gaussians", "x," * 20_001), "20,000"),
    "file: cells": (lambda: command("coins", "heads" + ",x" * 999 + "\n" * 10**6), "200,000,000"),
    "file: tosses": (lambda: command("coins", "heads,tosses\n1,1e15\n"), "2,147,483,647"),
    "file: count": (lambda: command("dice", "unit,item,count\na,b,1e15\n"), "2,147,483,647"),
    "xlsx: stray cell": (lambda: command("coins", stray_cell), "100000000"),
    "xlsx: unpacked": (lambda: command("coins", packed_workbook), "2,147,483,648"),
    "Parquet: cells": (lambda: command("coins", packed_parquet), "200,000,000"),
    "study: m": (lambda: command("study", study(HUGE * 10), "--out", "out"), f"{2**53:,}"),
}


def run_cases():
    import resource

    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    for name, (case, _) in CASES.items():
        try:
            case()
        except ValueError as error:
            print(json.dumps([name, str(error)]), flush=True)


@pytest.fixture(scope="module")
def refusals(tmp_path_factory):
    # Every thread's stack counts against the cap, so pools get a fixed size.
    threads = dict.fromkeys(["POLARS_MAX_THREADS", "OMP_NUM_THREADS", "NPROC"], "2")
    done = subprocess.run(
        [sys.executable, __file__],
        cwd=tmp_path_factory.mktemp("limits"),
        env=os.environ | threads | {"PYTHONPATH": str(ROOT), "JAX_PLATFORMS": "cpu"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return dict(map(json.loads, done.stdout.splitlines()))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the cap")
@pytest.mark.parametrize("name", CASES)
def test_the_refusal_names_the_limit(name, refusals):
    limit = CASES[name][1]
    assert any(f"{words} {limit}" in refusals[name] for words in ("limit of", "at most", "max"))


if __name__ == "__main__":
    run_cases()
