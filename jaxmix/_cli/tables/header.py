"""Which row is the header. Rows above it are passed over, so none may be one that could be data."""

import re
import statistics
from collections.abc import Collection, Sequence
from typing import NamedTuple

from jaxmix._cli.tables.numbers import NUMBER
from jaxmix._cli.tables.records import Record

_MOST_TITLES = 8  # of those that are as wide as the table
_DATUM = re.compile(rf"{NUMBER}|(?i:\s*(nan?|n/a|null|[-+]?inf|#(n/a|[a-z/0]+[!?]))\s*$)")
_NAME = re.compile(r"(?i)(?!(none|missing|unknown)\s*$)[^\w<>]*[^\W\d]|\d+[^\W\d]+[ _]\w")
_REMARK = re.compile(r"#.*: |sep=")  # as programs write above their exports


class Sought(NamedTuple):
    names: Collection[str]
    whole: Collection[str]
    """Columns that hold whole numbers, if they are there."""
    needed: int
    """How many of the names make a row the header."""


def find_header(rows: Sequence[Record], sought: Sought) -> Record | None:
    """The row with most of the names; or else the first full row of words, but for titles."""
    if not rows:
        return None
    best = max(rows, key=lambda row: row.matches(sought.names))
    if best.matches(sought.names) >= min(sought.needed, len({*sought.names}) or 1):
        return best
    width = statistics.mode(row.width for row in reversed(rows))
    full = [row for row in rows if row.width >= width]
    for i in range(min(len(full) - 1, _MOST_TITLES), 0, -1):
        row, below = full[i], full[i + 1 :]
        apart = _is_set_apart(row, rows)
        if _names_numbers(row, below) and all(_is_title(x, row, below, apart) for x in full[:i]):
            return row
    first, numbers = full[0], _numbers(full[1:])
    # A row that leaves every column of numbers without a word is data with its values missing.
    named = not numbers or any(re.search(r"[^\W\d]|[%#]", first.cell(j)) for j in numbers)
    return first if is_words(first) and named else None


def is_words(row: Record) -> bool:
    return not any(map(_DATUM.match, row.fields))


def _value(cell: str) -> float | None:
    """Roughly: the decimal mark is not known yet."""
    found = re.match(NUMBER, cell) and re.search(r"-?\d*[.,]?\d+([eE][-+]?\d+)?", cell)
    return float(found[0].replace(",", ".")) if found else None


def _numbers(rows: Sequence[Record]) -> dict[int, list[float]]:
    """The values in each column that mostly has numbers."""
    rows = rows[: max(10, 1000 // rows[0].width)] if rows else rows  # of a wide table, a few do
    found = {}
    for j in range(max((len(row.fields) for row in rows), default=0)):
        values = [_value(row.cell(j)) for row in rows if row.cell(j)]
        if 2 * len(known := [x for x in values if x is not None]) > len(values):
            found[j] = known
    return found


def _names_numbers(row: Record, below: Sequence[Record]) -> bool:
    """Whether a row has names over the numbers, and no cell that comes again below."""
    if not is_words(row):
        return False
    cells = [row.cell(j) for j in _numbers(below) if row.cell(j)]
    recurs = any(row.cell(j) == x.cell(j) != "" for x in below for j in range(len(row.fields)))
    return bool(cells) and all(map(_NAME.match, cells)) and not recurs


def _is_set_apart(row: Record, rows: Sequence[Record]) -> bool:
    """By an empty line above it, unless the data have those too."""
    filled = {each.number for each in rows}
    return row.number - 1 not in filled and rows[-1].number - 1 in filled


def _is_title(row: Record, header: Record, below: Sequence[Record], apart: bool) -> bool:
    """Whether a row above `header` is neither the true header nor data."""
    if is_words(row):
        return apart or row.width == 1 < header.width or bool(_REMARK.match(row.cell(0)))
    cells = [(_value(row.cell(j)), column) for j, column in _numbers(below).items()]
    inside = [min(column) <= x <= max(column) for x, column in cells if x is not None]
    return not all(inside) if inside else apart
