"""A table that knows where each of its cells came from."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import polars as pl

from jaxmix._core.faults import BadRowError

_TOTALS = ("total", "totals", "total:", "grand total", "sum")

ROW = "\0row"
"""The column that keeps each row's position from before the empty ones were skipped."""


def plain_name(name: str) -> str:
    """Letter case, spaces and underscores do not tell columns apart."""
    return re.sub(r"[\s_]+", " ", name).strip().casefold()


def _as_numbers(text: pl.Series, decimal: str, grouping: str) -> pl.Series:
    """Read under one convention; null where a cell does not follow it."""
    marks = f"[{grouping}'’ \u00a0\u202f]"
    pattern = rf"^[-+]?(\d*|[1-9]\d{{0,2}}({marks}\d{{3}})+)([{decimal}]\d*)?([eE][-+]?\d+)?$"
    bare = text.str.replace_all(marks, "").str.replace(decimal, ".", literal=True)
    return bare.cast(pl.Float64, strict=False).set(~text.str.contains(pattern), None)


@dataclass(frozen=True)
class Table:
    name: str
    frame: pl.DataFrame
    separator: str
    locate: Callable[[int], str]

    @property
    def n_rows(self) -> int:
        return self.frame.height

    @property
    def columns(self) -> list[str]:
        return self.frame.columns[1:]

    def find(self, *names: str) -> str | None:
        """The column with one of these names, if there is one."""
        found = [column for column in self.columns if plain_name(column) in map(plain_name, names)]
        if len(found) > 1:
            listed = " and ".join(repr(column.strip()) for column in found)
            raise ValueError(f"{self.name} has both {listed}; rename one, or name the one to use")
        return found[0] if found else None

    def require(self, *names: str) -> str:
        if (column := self.find(*names)) is None:
            raise ValueError(
                f"{self.name} has no column {' or '.join(map(repr, names))}; "
                f"its columns are {', '.join(map(repr, self.columns))}"
            )
        return column

    def error(self, row: int, column: str, cause: str) -> ValueError:
        return ValueError(
            f"{self.name}, {self.locate(self.frame[ROW][row])}, column {column!r}: {cause}"
        )

    def _text(self, column: str) -> pl.Series:
        if self.frame[column].dtype.is_nested():
            raise ValueError(f"{self.name}, column {column!r}: cells must be single values")
        text = self.frame[column].cast(pl.String).str.strip_chars().fill_null("")
        if (text == "").any():
            raise self.error((text == "").arg_true()[0], column, "the cell is empty")
        return text

    def labels(self, column: str) -> Any:
        """A column as text, as written but for outer spaces and Unicode form: 007 is not 7."""
        return self._text(column).str.normalize("NFC").to_numpy()

    def numbers(self, column: str, *, whole: bool = False) -> Any:
        """A column as floats. `whole` only helps to tell thousands from decimals, as in 1,234."""
        values = self._parsed(column, whole)
        marked = any(plain_name(str(cell)) in _TOTALS for cell in self.frame.row(-1))
        if marked and len(values) > 2 and math.isclose(values[-1], values[:-1].sum(), rel_tol=1e-3):
            raise self.error(
                len(values) - 1, column, "this row is a total of the others; delete it"
            )
        return values

    def _parsed(self, column: str, whole: bool) -> Any:
        cells = self.frame[column]
        if self.separator != ";" or not cells.str.contains(".", literal=True).any():
            plain = cells.cast(pl.Float64, strict=False) if not cells.dtype.is_nested() else cells
            if plain.dtype == pl.Float64 and not plain.has_nulls() and plain.is_finite().all():
                return plain.to_numpy()

        text = self._text(column).str.replace("−", "-")
        point, comma = _as_numbers(text, ".", ","), _as_numbers(text, ",", ".")
        readings = [x for x in (point, comma) if not x.has_nulls()]
        if not readings:
            row = min((point, comma), key=pl.Series.null_count).is_null().arg_true()[0]
            raise self.error(row, column, f"{text[row]!r} is not a number like the others")
        if whole:
            readings = [x for x in readings if (x == x.floor()).all()] or readings
        differ = readings[0] != readings[-1]
        if differ.any() and self.separator != ",":
            row = differ.arg_true()[0]
            cause = f"{text[row]!r} could be {point[row]:g} or {comma[row]:g}"
            raise self.error(row, column, f"{cause}; save the file without thousands separators")
        return readings[0].to_numpy()

    @contextmanager
    def blame(self, **columns: str | None) -> Iterator[None]:
        """Give line and column to a constructor's error. Keywords map its arguments to columns."""
        try:
            yield
        except BadRowError as bad:
            column = columns.get(bad.argument)
            if column is None or bad.row is None:
                raise
            raise self.error(
                bad.row, column, f"{bad.argument} {bad.rule}, but is {bad.value:.15g}"
            ) from None
