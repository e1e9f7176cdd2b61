"""`jaxmix gaussians`."""

import itertools
import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import jaxmix as jm
from jaxmix import gaussians
from jaxmix._cli import report
from jaxmix._cli.figures import panels
from jaxmix._cli.options import Request, Source
from jaxmix._cli.tables.formulas import UNCOMPUTED
from jaxmix._cli.tables.numbers import NUMBER
from jaxmix._cli.tables.reading import read_table
from jaxmix._cli.tables.table import Table, plain_name
from jaxmix._cli.tables.writing import check_columns, write_table
from jaxmix._cli.terminal import busy, note, say, show_table
from jaxmix._core.faults import check_size
from jaxmix._core.text import counted, number
from jaxmix.gaussians.data import MAX_DIMENSION
from jaxmix.gaussians.fitting import DependentColumnError

_MOST_PAIRED = 6  # with more columns, their pairs would swamp the table
_DATE = r"^\s*\d+\.\d\d?\.\d+\s*$"
# As pandas and R name the index that they save, and as people name identifiers.
_INDEX = re.compile(r"unnamed: \d+|index level \d+|index|(.* )?id")


class Records(NamedTuple):
    table: Table
    columns: list[str]
    data: gaussians.Points

    def describe(self) -> str:
        return (
            f"Read {counted(self.table.n_rows, 'row')}: {counted(self.data.m, 'point')} "
            f"in {', '.join(map(repr, self.columns))}."
        )


def _is_numeric(cells: pl.Series) -> bool:
    """Judged by most of the filled cells, so that a stray word is reported and not skipped."""
    if cells.dtype != pl.String:
        return cells.dtype.is_numeric()
    filled = cells.filter(cells.str.strip_chars() != "").head(10_000)
    numbers = filled.str.contains(NUMBER) & ~filled.str.contains(_DATE)
    return 2 * (numbers | (filled == UNCOMPUTED)).sum() > len(filled)


def _is_identifier(cells: pl.Series) -> bool:
    """Whole numbers under a name such as `id` or none, or padded with zeros as 007 is."""
    text = cells.head(10_000).cast(pl.String).str.strip_chars()
    named = cells.name == "column 1" or bool(_INDEX.fullmatch(plain_name(cells.name)))
    padded = text.str.contains(r"^0\d{2,}$").any()
    return (named or padded) and text.str.contains(r"^(\d+(\.0)?)?$").all()


def _first_row_number(cells: pl.Series) -> float | None:
    """Where a column begins, if it counts up by 1 through whole numbers."""
    for part in (cells.head(5), cells):  # measurements show at once that they do not
        x = (part.str.strip_chars() if part.dtype == pl.String else part).cast(float, strict=False)
        if len(x) < 5 or not (x.diff().slice(1) == 1).fill_null(False).all() or x[0] % 1:
            return None
    return float(x[0])


def _default_columns(table: Table, count: str | None) -> list[str]:
    found = [column for column in table.frame if column.name != count and _is_numeric(column)]
    if not found:
        raise ValueError(f"{table.source.name} has no column of numbers to fit")
    found = [column for column in found if not _is_identifier(column)] or found
    starts = {column.name: _first_row_number(column) for column in found}
    names = [name for name, start in starts.items() if start is None]
    # An ID or row number is no measurement, but the midpoints of bins may look like one.
    if len(found) == 1 and (count or table.frame.width == 1):
        names = list(starts)
    for name, start in starts.items():
        if name not in names and (not names or (count and start not in (0, 1))):
            cause = "it counts up by 1, as row numbers do; name the columns to fit with --columns"
            raise table.error(0, name, cause)
    if others := [name for name in table.frame.columns if name not in (*names, count)]:
        note(f"Not fitting {', '.join(map(repr, others))}. --columns names the columns to fit.")
    return names


def read(source: Source, columns: Sequence[str] = (), count: str | None = None) -> Records:
    parts = [part for name in columns for part in name.split(",")]
    table = read_table(source, [*columns, *parts], [count] if count else [], optional=["count"])
    given = [part for name in columns for part in ([name] if table.find(name) else name.split(","))]
    names = [table.require("--columns", name) for name in given]
    count_column = table.count_column(count, names)
    names = names or _default_columns(table, count_column)
    check_size("the number of columns to fit", len(names), most=MAX_DIMENSION)
    x = np.column_stack(table.numbers(names))
    [counts] = table.numbers([count_column], whole=True)
    with table.blame(counts=count_column):
        return Records(table, names, gaussians.points(x, counts))


def run(records: Records, request: Request, method: str, covariance: str) -> None:
    check_columns(request.out, records.table.frame)
    data, family = records.data, partial(gaussians.fit, covariance=covariance)
    try:
        k, selection = report.chosen_k(request, data, partial(family, method="mle"))
        estimator = partial(family, k=k, method=method)
        with busy("Fitting"):
            fit = estimator(data)
    except DependentColumnError as error:
        raise ValueError(
            f"{records.table.source.name}, column {records.columns[error.column]!r} "
            f"{error.cause}; name the others with --columns"
        ) from None
    work = data.n_rows * data.dimension**2 + 2 * data.dimension**4
    count = report.n_resamples(request, 2e-3 + 1e-7 * work)
    intervals = report.resampled(request.seed, data, estimator, count)
    outliers = float(fit.diagnostics.get("outliers", 0))

    if request.json:
        read = {"rows": records.table.n_rows, "units": data.m, "columns": records.columns}
        fields = report.fit_fields(fit, intervals)
        report.show_json(**fields, **read, outliers=outliers, selection=selection)
    else:
        say(records.describe())
        report.show_selection(selection)
        _show_components(fit.mixture, intervals and intervals.confidence_interval, records.columns)
        if outliers:
            say(
                f"Points far from both components, and left out of their estimates: {outliers:g}. "
                "--method mle keeps them."
            )
        if fit.diagnostics.get("on_floor"):
            say("A component has next to no spread in some direction, as on tied values.")
        report.show_footer(fit, intervals)
    if request.out:
        write_table(request.out, records.table.frame, report.memberships(fit, data, "component"))
    if request.plot:
        with panels(request.plot, height=4.8) as ax:
            jm.plot.components(data, fit, names=records.columns, ax=ax)


def _quantities(mixture: gaussians.Mixture, names: list[str]) -> Iterator[tuple[str, Any, Any]]:
    """What people read of a mixture: a name, each component's value, and the spread to show."""
    unknown = np.full(mixture.k, np.inf)
    yield "Weight", mixture.weights, unknown
    for i, name in enumerate(names):
        deviations = np.sqrt(mixture.covariances[:, i, i].clip(0))
        yield f"Mean of {name}", mixture.means[:, i], deviations
        yield f"S.d. of {name}", deviations, unknown
    if len(names) <= _MOST_PAIRED:
        for i, j in itertools.combinations(range(len(names)), 2):
            yield f"Covariance of {names[i]} and {names[j]}", mixture.covariances[:, i, j], unknown


def _show_components(mixture: gaussians.Mixture, ends: Any, names: list[str]) -> None:
    rows = []
    everything = (_quantities(each, names) for each in (mixture, *(ends or ())))
    for (name, values, spreads), *bounds in zip(*everything, strict=True):
        rows.append([name, *map(number, values, spreads)])
        if bounds:
            lows, highs = (map(number, end, spreads) for _, end, _ in bounds)
            rows.append(["  95% interval", *map("{} to {}".format, lows, highs)])
    show_table(["", *(f"Component {j + 1}" for j in range(mixture.k))], rows)
