"""The work of `jaxmix coins`."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxmix import coins
from jaxmix._cli import report
from jaxmix._cli.reading import read_table
from jaxmix._cli.table import Table


class Records(NamedTuple):
    table: Table
    heads: Any
    tosses: Any
    data: coins.Histogram

    def describe(self) -> str:
        fewest, most = self.tosses.min(), self.tosses.max()
        tosses = f"{most:,.0f}" if fewest == most else f"{fewest:,.0f} to {most:,.0f}"
        return f"Read {self.table.n_rows:,} rows: {self.data.m:,.15g} coins, {tosses} tosses each."


def read_coins(file: Path, heads: str | None, tosses: str | None, count: str | None) -> Records:
    heads_names = [heads] if heads else ["heads", "successes"]
    tosses_names = [tosses] if tosses else ["tosses", "trials"]
    table = read_table(file, [*heads_names, *tosses_names, count or "count"])
    fixed = tosses is not None and tosses.isdecimal() and not table.find(tosses)
    heads_column = table.require(*heads_names)
    tosses_column = None if fixed else table.require(*tosses_names)
    count_column = table.require(count) if count else table.find("count")

    shown = table.numbers(heads_column, whole=True)
    tossed = (
        table.numbers(tosses_column, whole=True)
        if tosses_column
        else np.array(float(tosses_names[0]))
    )
    counts = table.numbers(count_column, whole=True) if count_column else None
    with table.blame(heads=heads_column, tosses=tosses_column, counts=count_column):
        return Records(table, shown, tossed, coins.histogram(shown, tossed, counts))


def report_spikes(records: Records, k: int, resamples: int | None, seed: int, json: bool) -> None:
    estimator = partial(coins.fit, k=k)
    fit = estimator(records.data)
    intervals = report.resampled(seed, records.data, estimator, resamples)
    if json:
        report.show_json(fit, intervals, rows=records.table.n_rows, units=records.data.m)
        return

    columns: list[tuple[str, Any]] = [("Type", map(str, range(1, k + 1)))]
    for heading, field in [("Weight", "weights"), ("Bias", "biases")]:
        columns.append((heading, map(report.number, getattr(fit.mixture, field))))
        if intervals:
            ends = (getattr(end, field) for end in intervals.confidence_interval)
            columns.append(("95% interval", map(report.span, *ends)))
    headings, cells = zip(*columns, strict=True)
    report.say(records.describe())
    report.show_table(headings, zip(*cells, strict=True))
    report.show_footer(fit, intervals)
