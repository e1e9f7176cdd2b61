"""A table that knows where each of its cells came from."""

import functools
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import polars as pl

from jaxmix._cli.options import Source
from jaxmix._cli.tables.formulas import UNCOMPUTED
from jaxmix._cli.tables.numbers import BadCellError, parse_numbers
from jaxmix._cli.tables.summaries import find_summary
from jaxmix._cli.terminal import note
from jaxmix._core.faults import BadRowError

_MOST_LISTED = 30
_NO_VALUE = {
    UNCOMPUTED: "its formula has no value yet; open the file in a spreadsheet and save it",
    "": "the cell is empty; fill it in or delete the row",
}
_TEXTS = (pl.String, pl.Categorical, pl.Enum, pl.Boolean, pl.Date, pl.Datetime, pl.Time, pl.Null)


def is_plain(cells: pl.Series) -> bool:
    """Whether a column can be written as text, as Parquet's lists and periods cannot."""
    return cells.dtype.is_numeric() or cells.dtype in _TEXTS


@functools.lru_cache
def plain_name(name: str) -> str:
    """Letter case, spaces, underscores and Unicode form do not tell columns apart."""
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name)).strip().casefold()


@dataclass(frozen=True)
class Table:
    source: Source
    frame: pl.DataFrame
    mark: str
    """The decimal mark that is usual in this kind of file."""
    locate: Callable[[int], str]
    may_begin_lower: bool = False
    """Whether the header could be a title, and the first row the true header."""

    @property
    def n_rows(self) -> int:
        return self.frame.height

    def find(self, *names: str) -> str | None:
        """The column with one of these names, if there is one."""
        found = [name for name in self.frame.columns if plain_name(name) in map(plain_name, names)]
        if len(exact := [name for name in found if name.strip() in names]) == len(names) == 1:
            return exact[0]
        if len(found) > 1:
            listed = " and ".join(repr(column.strip()) for column in found)
            raise ValueError(
                f"{self.source.name} has both {listed}; rename one, or name the one to use"
            )
        return found[0] if found else None

    def require(self, option: str, *names: str) -> str:
        """The column with one of these names, which `option` lets the user change."""
        if (column := self.find(*names)) is None:
            listed = ", ".join(map(repr, self.frame.columns[:_MOST_LISTED]))
            more = ", ..." if self.frame.width > _MOST_LISTED else ""
            raise ValueError(
                f"{self.source.name} has no column {' or '.join(map(repr, names))}. "
                f"Its columns are {listed}{more}; name the right one with {option}."
            )
        return column

    def count_column(self, given: str | None, taken: Sequence[str | None]) -> str | None:
        """The column that `--count` names; or one called `count`, unless it has another role."""
        found = self.require("--count", given) if given else self.find("count")
        return found if given or found not in taken else None

    def error(self, row: int, column: str, cause: str) -> ValueError:
        return ValueError(f"{self.source.name}, {self.locate(row)}, column {column!r}: {cause}")

    def _text(self, column: str) -> pl.Series:
        cells = self.frame[column]
        if not is_plain(cells):
            raise self.error(0, column, f"cells of type {cells.dtype} are neither text nor numbers")
        cells = cells.fill_nan(None) if cells.dtype.is_float() else cells
        text = cells.cast(pl.String).str.strip_chars().fill_null("")
        for cell, cause in _NO_VALUE.items():
            if len(rows := (text == cell).arg_true()):
                raise self.error(rows[0], column, cause)
        return text

    def labels(self, column: str) -> pl.Series:
        """A column as text, as written but for outer spaces and Unicode form: 007 is not 7."""
        labels = self._text(column).str.normalize("NFC")
        distinct = labels.unique()
        loose = distinct.str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(".")
        if (alike := loose.is_duplicated()).any():
            first, second = distinct.filter(loose == loose.filter(alike).min()).sort()[:2]
            note(f"In column {column!r}, labels such as {first!r} and {second!r} are kept apart.")
        return labels

    def numbers(self, columns: Sequence[str | None], *, whole: bool = False) -> list[Any]:
        """An array for each column, and None for None. `whole` is a hint, and rounds nothing."""
        found = {name: self._parsed(name, whole).to_numpy() for name in columns if name is not None}
        self._refuse_summary(found)
        return [None if name is None else found[name] for name in columns]

    def _parsed(self, column: str, whole: bool) -> pl.Series:
        cells = self.frame[column]
        if (cells.dtype.is_integer() or cells.dtype == pl.Boolean) and not cells.has_nulls():
            return cells
        if cells.dtype.is_numeric() and cells.cast(pl.Float64).is_finite().fill_null(False).all():
            return cells.cast(pl.Float64)
        try:
            mark, certain = self.source.decimal or self.mark, bool(self.source.decimal)
            return parse_numbers(self._text(column), mark, certain=certain, whole=whole)
        except BadCellError as bad:
            row, cause = bad.args
            if self.may_begin_lower and row == 0 and re.match(r"\s*[^\W\d]", self.frame[0, column]):
                cause += "; if this row is the header, put an empty line above it"
            raise self.error(row, column, cause) from None

    def _refuse_summary(self, columns: dict[str, Any]) -> None:
        if found := find_summary(self.frame, columns):
            cause = "this row is a total, mean or other summary of other rows; delete it"
            if found.others:
                cause += f", and check the rows marked {', '.join(map(repr, found.others))}"
            raise self.error(found.row, found.column, cause)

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
