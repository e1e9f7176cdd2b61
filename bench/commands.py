"""Every command as a user runs it: in a new process, with an empty cache and with a warm one."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from bench.harness import Row, duration, timed

ROOT = Path(__file__).resolve().parents[1]


class Run(NamedTuple):
    wall: float
    gigabytes: float


def python(folder, *arguments):
    """Run Python in `folder`, which also holds the compilation cache."""
    unset = ("JAX_COMPILATION", "JAX_PERSISTENT", "JAXMIX", "PYTHONDONTWRITEBYTECODE")
    environment = {name: x for name, x in os.environ.items() if not name.startswith(unset)}
    environment |= {"XDG_CACHE_HOME": str(folder), "PYTHONPATH": str(ROOT)}
    command, start = [sys.executable, *map(str, arguments)], time.perf_counter()
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    scale = 1 if sys.platform == "darwin" else 1024
    return Run(time.perf_counter() - start, usage.ru_maxrss * scale / 1e9)


def start():
    example = "-m", "jaxmix", "coins", ROOT / "examples" / "saxony.csv", "--k", 2
    with tempfile.TemporaryDirectory() as folder:

        def best(*arguments, repeats=5):
            return min(python(folder, *arguments) for _ in range(repeats))

        unit = best("-c", "import jax").wall
        for name, run, most in [
            ("`jaxmix --help`", best("-m", "jaxmix", "--help"), 0.5),
            ("`import jaxmix`", best("-c", "import jaxmix"), 1.3),
            ("`from jaxmix import coins`", best("-c", "from jaxmix import coins"), None),
            ("README example, empty cache", best(*example, repeats=1), 15),
            ("README example, warm cache", best(*example, repeats=3), 4),
        ]:
            detail = f"{duration(run.wall)}; T = {duration(unit)}"
            yield Row(name, run.wall / unit, "T", detail, at_most=most)


def coin_rows(n):
    rng = np.random.default_rng(1)
    tosses = rng.integers(8, 13, n)
    heads = rng.binomial(tosses, rng.choice([0.25, 0.6], n))
    return pl.DataFrame({"heads": heads, "tosses": tosses}).write_csv()


def group_rows(n):
    rows = pl.read_csv(coin_rows(50 * n).encode())
    return rows.with_columns(group=pl.format("g{}", pl.int_range(50 * n) % n)).write_csv()


def dice_rows(n):
    rng = np.random.default_rng(2)
    units = np.arange(n) // 5
    items = rng.integers(600, size=n) + 400 * (units % 3 == 0)
    labels = pl.format("u{}", "unit").alias("unit"), pl.format("i{}", "item").alias("item")
    return pl.DataFrame({"unit": units, "item": items}).select(*labels).write_csv()


def point_rows(n):
    rng = np.random.default_rng(3)
    x = rng.normal(size=(n, 3)) + 2.0 * (rng.random((n, 1)) < 0.4)
    return pl.DataFrame(x, ["a", "b", "c"]).write_csv(float_precision=5)


def study_text(n):
    return (ROOT / "examples" / "study.toml").read_text().replace("= 10_000", f"= {n}")


def reading():
    from jaxmix._cli import coins
    from jaxmix._cli.options import Source

    with tempfile.TemporaryDirectory() as folder:
        path, text = Path(folder, "coins.csv"), coin_rows(10**7)
        for form, ends in [("", "\n"), (", Windows line ends", "\r\n")]:
            path.write_text(text, newline=ends)
            ours = timed(lambda: coins.read(Source(path)), repeats=5).wall
            alone = timed(lambda: pl.read_csv(path), repeats=5).wall
            name, detail = f"Reading and tallying 10^7 rows{form}", duration(ours)
            yield Row(name, ours / alone, "times Polars' reading", detail, at_most=2)


def command(words, contents, noun, small, large):
    """The defaults on a small input; then the fit alone on a large one, and on ten times that."""
    name, *options = words.split()
    walls = []
    for size in (small, large, 10 * large):
        more = ["--resamples", 0] if size > small and name != "study" else []
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "input").write_text(contents(size))
            cold, warm = (
                python(folder, "-m", "jaxmix", name, "input", *options, *more, *out)
                for out in ([["--out", "a"], ["--out", "b"]] if name == "study" else [[], []])
            )
        walls.append(warm.wall)
        growth = f"; {walls[2] / walls[1]:.1f} times a tenth's time" if size > large else ""
        detail = f"{duration(cold.wall)} cold; {warm.gigabytes:.2f} GB warm{growth}"
        shown = " ".join(map(str, ["jaxmix", words, *more]))
        yield Row(f"`{shown}`, {size:,} {noun}", warm.wall, "s warm", detail)


CASES = {
    "start": start,
    "reading": reading,
    "spikes": partial(command, "coins --k 2", coin_rows, "rows", 1000, 10**6),
    "distribution": partial(command, "coins", coin_rows, "rows", 1000, 10**6),
    "groups": partial(command, "coins --k 2 --by group", group_rows, "groups", 10, 2000),
    "dice": partial(command, "dice", dice_rows, "rows", 10**4, 10**6),
    "gaussians": partial(command, "gaussians", point_rows, "rows", 500, 10**5),
    "study": partial(command, "study", study_text, "replicates", 1000, 10**4),
}
