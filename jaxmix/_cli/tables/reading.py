"""From a file to a table: CSV, TSV, Parquet, xlsx or standard input."""

import io
import sys
from collections.abc import Callable, Collection
from dataclasses import replace

import polars as pl

from jaxmix._cli.options import Source
from jaxmix._cli.tables.delimited import Delimited
from jaxmix._cli.tables.header import Sought
from jaxmix._cli.tables.table import Table, plain_name
from jaxmix._cli.tables.text import as_utf8
from jaxmix._cli.tables.workbook import sheet_as_csv
from jaxmix._core.faults import check_size

MAX_BYTES = 2 * 2**30
MAX_CELLS = 200_000_000
MAX_COLUMNS = 20_000
_BLOCK = 2**24


def read_table(
    source: Source,
    names: Collection[str] = (),
    whole: Collection[str] = (),
    *,
    optional: Collection[str] = (),
    needed: int = 1,
) -> Table:
    """Read a table whose header is the row with most of `names` and `whole`, and `needed` at least.

    Columns in `whole` are expected to hold whole numbers, which are read faster than text. So are
    those in `optional`, which may be absent: a cell with such a name does not make a header.
    """
    raw = contents(source, MAX_BYTES)
    if source.sheet and not raw.startswith(b"PK\x03\x04"):
        raise ValueError(f"{source.name} is not an xlsx workbook, so --sheet does not apply")
    if raw.startswith(b"PAR1"):
        return _table(source, _parquet(raw, source.name), ".", lambda row: f"row {row + 1}")

    if workbook := raw.startswith(b"PK\x03\x04"):
        text, separators = sheet_as_csv(raw, source, MAX_BYTES), ","
    else:
        text, separators = as_utf8(raw, source), "\t;,|"
    sought = Sought([*names, *whole], [*whole, *optional], needed)
    file = Delimited.find(source, text, separators, sought)
    width = len(file.header.fields)
    check_size(f"the number of columns in {source.name}", width, most=MAX_COLUMNS)
    if len(text) * width > MAX_CELLS:  # or else the lines need no counting
        _check_cells(source.name, text.count(b"\n") - file.header.last, width)

    def locate(row: int) -> str:
        return f"row {file.header.number + row + 1}" if workbook else f"line {file.line_of(row)}"

    frame = file.parse({*map(plain_name, sought.whole)} - {*map(plain_name, names)})
    table = _table(source, frame, "," if file.separator == ";" else ".", locate)
    return replace(table, may_begin_lower=file.may_begin_lower(sought))


def contents(source: Source, most: int) -> bytes:
    """Libraries get the bytes and never the name, which they would take for a pattern or a URL."""
    what = f"the size of {source.name}, in bytes,"
    if not source.is_piped and source.path.is_file():
        check_size(what, source.path.stat().st_size, least=0, most=most)
        return source.path.read_bytes()
    held = io.BytesIO()
    with sys.stdin.buffer if source.is_piped else source.path.open("rb") as pipe:
        while held.write(pipe.read(_BLOCK)):
            check_size(what, held.tell(), most=most)
    return held.getvalue()


def _check_cells(name: str, n_rows: int, n_columns: int) -> None:
    check_size(f"the number of cells in {name}", max(n_rows * n_columns, 1), most=MAX_CELLS)


def _parquet(raw: bytes, name: str) -> pl.DataFrame:
    try:
        scan = pl.scan_parquet(io.BytesIO(raw))
        _check_cells(name, scan.select(pl.len()).collect().item(), len(scan.collect_schema()))
        return scan.collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise ValueError(f"{name} is a damaged Parquet file: {error}") from None


def _empty_rows(frame: pl.DataFrame) -> pl.Series:
    empty = pl.repeat(True, frame.height, eager=True)
    # Most tables show by their first column of numbers that they have none.
    for column in sorted(frame, key=lambda column: column.dtype == pl.String):
        cells = column.str.strip_chars().replace("", None) if column.dtype == pl.String else column
        empty &= cells.is_null()
        if not empty.any():
            break
    return empty


def _table(source: Source, frame: pl.DataFrame, mark: str, locate: Callable[[int], str]) -> Table:
    empty = _empty_rows(frame)
    if empty.all():
        raise ValueError(f"{source.name} has no rows of data")
    kept = frame.filter(~empty) if empty.any() else frame
    return Table(source, kept, mark, lambda row: locate((~empty).arg_true()[row]))
