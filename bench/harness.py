"""Timing, peers in R, and the rows that every benchmark reports."""

import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


class UnavailableError(Exception):
    """A peer or a data set is missing, so the case is skipped."""


class Timing(NamedTuple):
    """Seconds for the best warm call, and what the first call took beyond that."""

    cpu: float
    wall: float
    compile: float
    result: Any


class Row(NamedTuple):
    """One measured figure. Give `at_least` or `at_most` where it has a target."""

    name: str
    value: float
    unit: str
    detail: str = ""
    at_least: float | None = None
    at_most: float | None = None
    compile: float | None = None


def timed(call, repeats=3, warm_up=True):
    """Time `call()`, which must not return before its work is done."""
    runs = []
    for _ in range(repeats + warm_up):
        cpu, wall = time.process_time(), time.perf_counter()
        result = call()
        runs.append((time.process_time() - cpu, time.perf_counter() - wall))
    cpu, wall = np.min(runs[warm_up:], axis=0)
    return Timing(cpu, wall, max(runs[0][1] - wall, 0.0), result)


def duration(seconds):
    scale, unit = next(
        (s, u)
        for s, u in [(1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")]
        if seconds >= s or u == "ns"
    )
    return f"{seconds / scale:.3g} {unit}"


def speedup(name, ours, peer, *, at_least=None, accuracy="", compile=None):
    """The row for a race, from the seconds that each side took for the same work."""
    detail = f"{duration(ours)} against {duration(peer)}" + (f"; {accuracy}" if accuracy else "")
    return Row(name, peer / ours, "times faster", detail, at_least, compile=compile)


def peak_gigabytes():
    """The most memory that this process has held. Each case has a process of its own."""
    scale = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * scale / 1e9


def real_data(name):
    """A reference data set, such as "coins/saxony12", as a Polars table."""
    import polars as pl

    if not (path := DATA / f"{name}.csv").exists():
        raise UnavailableError(f"no {name}.csv in ../shared/data")
    return pl.read_csv(path, infer_schema_length=None)


def run_r(packages, code, **inputs):
    """Run R code that reads `inputs` by name and leaves a list in `result`, which is returned.

    In the code, `cpu(expression)` gives the CPU seconds that the expression took.
    """
    if not shutil.which("Rscript"):
        raise UnavailableError("Rscript is not on the PATH")
    names = ", ".join(map(json.dumps, ["jsonlite", *packages]))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "in.json").write_text(
            json.dumps({k: np.asarray(v).tolist() for k, v in inputs.items()})
        )
        Path(folder, "run.R").write_text(
            f"for (p in c({names})) if (!require(p, character.only = TRUE)) quit(status = 3)\n"
            'invisible(list2env(fromJSON("in.json"), globalenv()))\n'
            "cpu <- function(expression) sum(system.time(expression, gcFirst = FALSE)[1:2])\n"
            f"{code}\n"
            'write_json(result, "out.json", digits = NA, auto_unbox = TRUE, na = "null")\n'
        )
        # Idle BLAS threads spin, which would double the CPU time that the peer is charged.
        one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
        done = subprocess.run(
            ["Rscript", "run.R"], cwd=folder, env=one_thread, capture_output=True, text=True
        )
        if done.returncode == 3:
            raise UnavailableError(f"R lacks one of {names}")
        if done.returncode:
            raise RuntimeError(done.stderr)
        return json.loads(Path(folder, "out.json").read_text())
