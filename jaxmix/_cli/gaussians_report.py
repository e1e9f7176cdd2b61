"""The work of `jaxmix gaussians`."""

import itertools
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from jaxmix import gaussians
from jaxmix._cli import report
from jaxmix._cli.reading import read_table
from jaxmix._cli.table import Table
from jaxmix._core.results import Fit
from jaxmix._inference.bootstrap import Bootstrap
from jaxmix.gaussians.fitting import DependentColumnError

_NUMBER = r"^\s*[-+−]?[\d.,'’\s]*\d[.,]?([eE][-+]?\d+)?\s*$"
_MOST_PAIRED = 6  # with more columns, their pairs would swamp the table


class Records(NamedTuple):
    table: Table
    columns: list[str]
    data: gaussians.Points

    def describe(self) -> str:
        return (
            f"Read {self.table.n_rows:,} rows: {self.data.m:,.15g} points "
            f"in {', '.join(map(repr, self.columns))}."
        )


def _is_numeric(cells: pl.Series) -> bool:
    """Judged by most of the filled cells, so that a stray word is reported and not skipped."""
    if cells.dtype != pl.String:
        return cells.dtype.is_numeric()
    filled = cells.filter(cells.str.strip_chars() != "")
    return 2 * filled.str.contains(_NUMBER).sum() > len(filled)


def _choose_columns(table: Table, given: list[str], count: str | None) -> list[str]:
    if given:
        names = [
            part for name in given for part in ([name] if table.find(name) else name.split(","))
        ]
        return list(map(table.require, names))
    found = [name for name in table.columns if name != count and _is_numeric(table.frame[name])]
    if not found:
        raise ValueError(f"{table.name} has no column of numbers to fit")
    return found


def read_points(file: Path, columns: list[str], count: str | None) -> Records:
    parts = [part for name in columns for part in name.split(",")]
    table = read_table(file, [*columns, *parts, count or "count"])
    count_column = table.require(count) if count else table.find("count")
    names = _choose_columns(table, columns, count_column)
    if count_column in names and not count:
        count_column = None  # the user asked to fit it
    x = np.column_stack([table.numbers(name) for name in names])
    counts = table.numbers(count_column, whole=True) if count_column else None
    with table.blame(counts=count_column):
        return Records(table, names, gaussians.points(x, counts))


def _quantities(mixture: gaussians.Mixture, names: list[str]) -> Iterator[tuple[str, Any]]:
    """What people read of a mixture, or of one end of its intervals, for each component."""
    yield "Weight", mixture.weights
    for i, name in enumerate(names):
        yield f"Mean of {name}", mixture.means[:, i]
        yield f"S.d. of {name}", np.sqrt(mixture.covariances[:, i, i].clip(0))
    if len(names) <= _MOST_PAIRED:
        for i, j in itertools.combinations(range(len(names)), 2):
            yield f"Covariance of {names[i]} and {names[j]}", mixture.covariances[:, i, j]


def _show_components(records: Records, fit: Fit[Any], intervals: Bootstrap | None) -> None:
    # A mean that is far from 0, such as a date, needs more digits to show its spread.
    deviations = np.sqrt(np.diagonal(fit.mixture.covariances, axis1=1, axis2=2))
    extra = np.log10(np.maximum(abs(fit.mixture.means) / deviations, 1).max(0)).astype(int)
    digits = {f"Mean of {name}": 4 + n for name, n in zip(records.columns, extra, strict=True)}

    def cells(mixture: gaussians.Mixture) -> dict[str, list[str]]:
        return {
            name: [f"{x:#.{digits[name]}g}" if name in digits else report.number(x) for x in values]
            for name, values in _quantities(mixture, records.columns)
        }

    headings = [f"Component {j + 1}" for j in range(fit.mixture.k)]
    rows = cells(fit.mixture)
    if intervals:
        low, high = map(cells, intervals.confidence_interval)
        headings = [text for heading in headings for text in (heading, "95% interval")]
        for name, row in rows.items():
            spans = map("{} to {}".format, low[name], high[name])
            rows[name] = list(itertools.chain(*zip(row, spans, strict=True)))
    report.show_table(["", *headings], ([name, *row] for name, row in rows.items()))


def report_gaussians(
    records: Records,
    asked: str,
    method: str,
    covariance: str,
    resamples: int | None,
    seed: int,
    json: bool,
) -> None:
    family = partial(gaussians.fit, covariance=covariance)
    try:
        k, selection = report.chosen_k(
            asked, seed, records.data, partial(family, method="mle"), json
        )
        estimator = partial(family, k=k, method=method)
        fit = estimator(records.data)
    except DependentColumnError as error:
        raise ValueError(
            f"{records.table.name}, column {records.columns[error.column]!r} {error.cause}; "
            "name the others with --columns"
        ) from None
    intervals = report.resampled(seed, records.data, estimator, resamples)
    outliers = float(fit.diagnostics.get("outliers", 0))
    if json:
        read = {"rows": records.table.n_rows, "units": records.data.m, "columns": records.columns}
        report.show_json(fit, intervals, **read, outliers=outliers, **selection)
        return

    report.say(records.describe())
    _show_components(records, fit, intervals)
    if outliers:
        report.say(
            f"Points far from both components, and left out of their estimates: {outliers:g}. "
            "--method mle keeps them."
        )
    if fit.diagnostics.get("on_floor"):
        report.say("A component has next to no spread in some direction, as on tied values.")
    report.show_footer(fit, intervals)
