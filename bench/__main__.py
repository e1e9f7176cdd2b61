"""Run each case beside its peers, in a process of its own, and print a Markdown table.

A suite is a module of this package with a dict `CASES` of functions that yield `harness.Row`s.
"""

import argparse
import importlib
import multiprocessing
import pkgutil
from concurrent.futures import ProcessPoolExecutor

import bench
from bench.harness import UnavailableError, peak_gigabytes


def cases(suite):
    return getattr(importlib.import_module(f"bench.{suite}"), "CASES", {})


def measure(suite, case):
    rows = []
    try:
        for row in cases(suite)[case]():
            rows.append((row, peak_gigabytes()))
    except UnavailableError as reason:
        return rows, str(reason)
    return rows, None


def target(row):
    if row.at_least is not None:
        return f"≥ {row.at_least:g}" + ("" if row.value >= row.at_least else " **missed**")
    if row.at_most is not None:
        return f"≤ {row.at_most:g}" + ("" if row.value <= row.at_most else " **missed**")
    return ""


def main():
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("names", nargs="*", help="beginnings of SUITE/CASE names; all by default")
    parser.add_argument("--list", action="store_true", help="name the cases without running them")
    options = parser.parse_args()
    prefixes = tuple(options.names or [""])
    chosen = [
        (suite, case)
        for _, suite, _ in pkgutil.iter_modules(bench.__path__)
        if suite != "__main__" and suite.startswith(tuple(p.split("/")[0] for p in prefixes))
        for case in cases(suite)
        if f"{suite}/{case}".startswith(prefixes)
    ]
    if options.list:
        print(*("/".join(name) for name in chosen), sep="\n")
        return

    print("| Case | Measured | Target | Detail | Compile | Peak memory |\n" + "| --- " * 6 + "|")
    for suite, case in chosen:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            rows, skipped = process.submit(
                importlib.import_module("bench.__main__").measure, suite, case
            ).result()
        for row, peak in rows:
            value = f"{row.value:,.0f}" if abs(row.value) >= 1000 else f"{row.value:.3g}"
            compiling = "" if row.compile is None else f"{row.compile:.1f} s"
            cells = [
                row.name,
                f"{value} {row.unit}",
                target(row),
                row.detail,
                compiling,
                f"{peak:.2f} GB",
            ]
            print("|", " | ".join(cells), "|", flush=True)
        if skipped:
            print(f"| {suite}/{case} | skipped | | {skipped} | | |", flush=True)


if __name__ == "__main__":
    main()
