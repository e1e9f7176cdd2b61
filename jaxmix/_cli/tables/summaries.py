"""Rows of totals, means and the like, which would count as more units.

A label alone proves nothing, since Total is a brand and average a rating: the numbers must agree.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

_TOTAL = r"(^|[^a-z])((sub|grand)?totals?|sum)([^a-z]|$)|^\s*(all|overall)[\s:]*$"
_MEAN = r"(^|[^a-z])(mean|average|avg)([^a-z]|$)"
_SD = r"^\s*(s\.?d|std|(st|std|standard)[. _]*dev(iation)?)[\s.:]*$"
_STATISTICS: list[tuple[str, Callable[[Any], Any]]] = [
    (_TOTAL, np.sum),
    (_MEAN, np.mean),
    (_SD, np.std),
    (_SD, partial(np.std, ddof=1)),
    (r"^\s*var(iance)?[\s.:]*$", partial(np.var, ddof=1)),
    (r"^\s*median[\s:]*$", np.median),
    (r"^\s*min(imum)?[\s.:]*$", np.min),
    (r"^\s*max(imum)?[\s.:]*$", np.max),
    (r"^\s*count[\s:]*$", len),
]
_ANY = "|".join(pattern for pattern, _ in _STATISTICS)
_SHEET = 2**20  # rows in a spreadsheet; longer files are searched only at their ends, for speed
_END = 12  # rows that a block of summaries may fill
_MOST_NAMED = 8

Columns = dict[str, Any]


class Summary(NamedTuple):
    row: int
    column: str
    others: list[str]
    """Labels of other rows that may be summaries too."""


def find_summary(frame: pl.DataFrame, columns: Columns) -> Summary | None:
    """A row whose numbers in `columns` are a statistic of other rows."""
    if frame.height < 3 or not columns:
        return None
    labels = _labels(frame.drop(columns))
    found = [*_at_ends(labels, columns), *_of_groups(labels, columns), *_unlabelled(columns)]
    found = found or [*_of_some_rows(labels, columns)]
    if not found:
        return None
    row, column = min(found, key=lambda place: place[0])
    others = labels.filter(pl.col("row") != row)["label"].unique(maintain_order=True)
    return Summary(row, column, others.head(_MOST_NAMED).to_list())


def _has(pattern: str) -> pl.Expr:
    return pl.col("label").str.contains(f"(?i){pattern}")


def _labels(frame: pl.DataFrame) -> pl.DataFrame:
    """The cells that name a statistic, with their rows."""
    found = [pl.DataFrame(schema={"row": pl.get_index_type(), "label": pl.String})]
    starts = [0] if frame.height <= _SHEET else [0, frame.height - _END]
    for start in starts:
        for cells in frame.slice(start, _SHEET if len(starts) == 1 else _END):
            if cells.dtype in (pl.String, pl.Categorical, pl.Enum):
                text = cells.cast(pl.String).to_frame("label").with_row_index("row", start)
                found.append(text.filter(_has(_ANY)))
    return pl.concat(found).sort("row", maintain_order=True)


def _shows(cell: Any, value: Any, statistic: Callable[[Any], Any]) -> Any:
    """Whether a cell is this value, as a spreadsheet might round it."""
    close = np.isclose(cell, value, rtol=1e-3 if statistic is np.sum else 1e-2, atol=0)
    return close | np.any([cell == np.round(value, digits) for digits in range(4)], axis=0)


def _agreeing(
    columns: Columns, row: int, among: Any, statistic: Callable[[Any], Any]
) -> str | None:
    """The column that shows `row` to be this statistic of the rows `among`."""
    parts = {name: x[among].astype(float) for name, x in columns.items()}
    if any(len(x) < 2 for x in parts.values()):
        return None
    agree = [n for n, x in parts.items() if _shows(columns[n][row], statistic(x), statistic)]
    if statistic not in (np.sum, np.mean) and len(agree) < len(columns):
        return None  # Max is a name too, and ties for the maximum are common
    # A constant column is its own mean, whatever the row.
    return next((n for n in agree if np.ptp(parts[n]) or statistic(parts[n]) != parts[n][0]), None)


def _at_ends(labels: pl.DataFrame, columns: Columns) -> Iterator[tuple[int, str]]:
    """Labelled rows above or below the data, which summarize all of it."""
    if labels.is_empty():
        return
    n = len(next(iter(columns.values())))
    rows, plain = np.arange(n), np.ones(n, bool)
    plain[labels["row"].to_numpy()] = False
    at_end = ~pl.col("row").is_between(_END, n - 1 - _END)
    for pattern, statistic in _STATISTICS:
        # A label that recurs is a category, as average is among ratings.
        alone = pl.col("label").is_unique() | (statistic is np.sum)
        # Below a total or mean may come statistics that have no pattern here.
        slack = n // 10 if statistic in (np.sum, np.mean) else 0
        for row in labels.filter(_has(pattern) & at_end & alone)["row"]:
            for side in (rows < row, rows > row):
                # The data may bear such labels themselves, so try with and without those rows.
                for among in (side & plain, side) if (plain & ~side).sum() <= slack else ():
                    if column := _agreeing(columns, row, among, statistic):
                        yield row, column


def _of_groups(labels: pl.DataFrame, columns: Columns) -> Iterator[tuple[int, str]]:
    """Labelled rows among the data, each the total or mean of the run above it or below it."""
    if labels.is_empty():
        return
    marked = labels["row"].unique().sort().to_numpy().astype(int)
    x = np.column_stack(list(columns.values())).astype(float)
    data = np.delete(x, marked, axis=0)
    if not len(data):
        return
    cuts = marked - np.arange(len(marked))
    starts = np.setdiff1d([0, *cuts], len(data))
    sizes, sums = np.diff(starts, append=len(data)), np.add.reduceat(data, starts)
    varied = np.maximum.reduceat(data, starts) > np.minimum.reduceat(data, starts)
    for pattern, statistic in _STATISTICS[:2]:
        own = np.isin(marked, labels.filter(_has(pattern))["row"].to_numpy())
        rows, below = marked[own], np.searchsorted(starts, cuts[own])
        values = sums if statistic is np.sum else sums / sizes[:, None]
        telling = (sizes[:, None] > 1) & (sums != 0) if statistic is np.sum else varied
        for run in (np.maximum(below - 1, 0), np.minimum(below, len(starts) - 1)):
            # Whole numbers too often equal a rounded mean by chance.
            exact = np.isclose(x[rows], values[run], rtol=1e-3, atol=0)
            agree = np.where(x[rows] % 1, _shows(x[rows], values[run], statistic), exact).all(1)
            proof = np.argwhere(agree[:, None] & telling[run])
            # Among many labels a few agree by chance, but a sheet treats every group alike.
            most = len({*cuts[own][agree]}) > 0.75 * len({*cuts[own]})
            if len(proof) and most and (statistic is np.sum or len(rows) > 1):
                yield int(rows[proof[0, 0]]), list(columns)[proof[0, 1]]


def _of_some_rows(labels: pl.DataFrame, columns: Columns) -> Iterator[tuple[int, str]]:
    """Where only some groups have a total: each is exactly that of the rows next to it."""
    rows = labels.filter(_has(_TOTAL))["row"].unique().sort().head(_MOST_NAMED).to_list()
    if not rows:
        return
    x = np.column_stack(list(columns.values())).astype(float)

    def is_total(row: int) -> bool:
        for side in (x[:row][::-1], x[row + 1 :]):
            equal = np.isclose(side.cumsum(0), x[row], rtol=1e-9, atol=0).all(1)
            if x[row].any() and np.any(equal & (side.any(1).cumsum() > 1)):
                return True
        return False

    if all(map(is_total, rows)):
        yield rows[0], next(iter(columns))


def _unlabelled(columns: Columns) -> Iterator[tuple[int, str]]:
    """With no label to go by, a total takes more agreement than chance would give."""
    name, first = next(iter(columns.items()))
    sums = np.array([x.sum() for x in columns.values()], float)
    last = len(first) - 1
    # A total is half of its column's sum, or a third if there are subtotals.
    for row, shares in [(last, 2), (0, 2), (last, 3)] if len(columns) > 1 else [(last, 2)]:
        cells = np.array([x[row] for x in columns.values()], float)
        agree = cells.any() and np.allclose(shares * cells, sums, rtol=1e-9, atol=0)
        if agree and sum(map(np.count_nonzero, columns.values())) > (9 if shares == 2 else 30):
            yield row, name
