"""From a file as people save it to a table: CSV, TSV, Parquet, xlsx or standard input."""

import csv
import io
import itertools
import re
import sys
from collections.abc import Collection, Iterator
from pathlib import Path

import polars as pl

from jaxmix._cli.table import ROW, Table, plain_name

MAX_FILE_BYTES = 2 * 2**30
_BLOCK = 2**24
_PREAMBLE = 100  # rows that may stand above the header
_NUMBER = re.compile(r"\s*[-+]?[\d.,]*\d([eE][-+]?\d+)?\s*")


def read_table(path: Path, expected: Collection[str] = ()) -> Table:
    """Read `path`, or standard input for `-`. The header is the row with most `expected` names."""
    name = "standard input" if str(path) == "-" else str(path)
    # Libraries get the bytes and never the name, which they would take for a pattern or a URL.
    with sys.stdin.buffer if str(path) == "-" else path.open("rb") as file:
        too_large = path.is_file() and path.stat().st_size > MAX_FILE_BYTES
        blocks = iter(lambda: file.read(_BLOCK), b"")  # a pipe has no size to ask for
        raw = b"".join(itertools.islice(blocks, 0 if too_large else MAX_FILE_BYTES // _BLOCK + 1))
    if too_large or len(raw) > MAX_FILE_BYTES:
        raise ValueError(f"{name} is past the limit of {MAX_FILE_BYTES // 2**30} GiB")
    names = set(map(plain_name, expected))
    if raw.startswith(b"PAR1"):
        table = Table(
            name, _from_parquet(raw, name).with_row_index(ROW), "", lambda row: f"row {row + 1}"
        )
    elif raw.startswith(b"PK\x03\x04"):
        table = _from_text(_sheet_as_text(raw, name), name, names, ",")
    else:
        table = _from_text(_decode(raw, name), name, names, ";\t,|")
    if not table.n_rows:
        raise ValueError(f"{name} has no rows of data")
    return table


def _decode(raw: bytes, name: str) -> str:
    from bs4 import UnicodeDammit

    text = UnicodeDammit(raw, user_encodings=["utf-8", "cp1252"]).unicode_markup
    if text is None or "\0" in text:
        raise ValueError(f"{name} is not CSV text, Parquet or xlsx. Save it as CSV in UTF-8.")
    return io.StringIO(text, newline=None).getvalue()


def _from_parquet(raw: bytes, name: str) -> pl.DataFrame:
    try:
        return pl.read_parquet(io.BytesIO(raw))
    except pl.exceptions.PolarsError as error:
        raise ValueError(f"{name} is a damaged Parquet file: {error}") from None


def _sheet_as_text(raw: bytes, name: str) -> str:
    """The first sheet, row for row, so that one header search and one line count serve both."""
    import fastexcel

    try:
        sheet = fastexcel.read_excel(raw).load_sheet(
            0, header_row=None, skip_rows=0, dtypes="string"
        )
    except fastexcel.FastExcelError as error:
        raise ValueError(f"{name} is not a readable xlsx workbook: {error}") from None
    return sheet.to_polars().write_csv(include_header=False)


def _lines(text: str) -> Iterator[str]:
    return (match.group() for match in re.finditer(r".*\n|.+", text))


def _records(text: str, separator: str) -> Iterator[tuple[int, int, list[str]]]:
    """Each record's first line, its last line and its fields."""
    reader, last = csv.reader(_lines(text), delimiter=separator), 0
    try:
        for fields in reader:
            yield last + 1, reader.line_num, fields
            last = reader.line_num
    except csv.Error as error:
        raise ValueError(f"line {last + 1} is malformed; is a quote left open? ({error})") from None


def _header(
    text: str, separator: str, expected: set[str]
) -> tuple[tuple[int, int], int, list[str]]:
    """The likeliest header under this separator: its merit, its last line and its fields."""
    best: tuple[tuple[int, int], int, list[str]] = ((0, 0), 0, [])
    for _, last, fields in itertools.islice(_records(text, separator), _PREAMBLE):
        filled = [field for field in fields if field.strip()]
        found = len(expected.intersection(map(plain_name, filled)))
        if not found and any(map(_NUMBER.fullmatch, filled)) and best[2]:
            break  # the data have begun
        # Without a known name to go by, the header is the last row before the numbers.
        if filled and (found > best[0][0] or not best[0][0]):
            best = (found, len(filled)), last, fields
    return best


def _from_text(text: str, name: str, expected: set[str], separators: str) -> Table:
    headers = {separator: _header(text, separator, expected) for separator in separators}
    separator = max(headers, key=lambda candidate: headers[candidate][0])
    _, n_above, fields = headers[separator]
    if not fields:
        raise ValueError(f"{name} is empty")
    if all(_NUMBER.fullmatch(field) for field in fields) and not expected.intersection(fields):
        raise ValueError(f"{name} has no header: add a first line that names the columns")
    body = text[sum(map(len, itertools.islice(_lines(text), n_above))) :]

    def locate(row: int) -> str:
        return f"line {n_above + next(itertools.islice(_records(body, separator), row, None))[0]}"

    try:
        frame = pl.read_csv(
            (separator.join("x" * len(fields)) + "\n" + body).encode(),
            separator=separator,
            schema=dict.fromkeys(map(str, range(len(fields))), pl.String),
        )
    except pl.exceptions.PolarsError:
        frame = _read_ragged(body, separator, len(fields), name, n_above)
    frame.columns = _distinct_names(fields)
    blank = pl.all_horizontal(pl.exclude(ROW).str.strip_chars().fill_null("") == "")
    return Table(name, frame.with_row_index(ROW).filter(~blank), separator, locate)


def _read_ragged(body: str, separator: str, width: int, name: str, n_above: int) -> pl.DataFrame:
    """What Polars refuses: extra fields, which are harmless only if empty, and stray quotes."""
    rows = []
    for first, last, fields in _records(body, separator):
        if "".join(fields[width:]).strip():
            raise ValueError(
                f"{name}, line {n_above + first}: {len(fields)} fields under a header of {width}"
            )
        if last > first and fields[-1].endswith("\n") and body.endswith(fields[-1][-20:]):
            raise ValueError(f"{name}, line {n_above + first}: a quote is opened and never closed")
        rows.append([*fields, *[""] * width][:width])
    return pl.DataFrame(rows, dict.fromkeys(map(str, range(width)), pl.String), orient="row")


def _distinct_names(fields: list[str]) -> list[str]:
    """Blank names get their position. Repeats get trailing spaces, so `find` still sees them."""
    names: list[str] = []
    for position, field in enumerate(fields, 1):
        name = field.strip() or f"column {position}"
        while name in names:
            name += " "
        names.append(name)
    return names
