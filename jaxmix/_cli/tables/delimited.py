"""Delimited text: its separator, its header and its cells."""

import contextlib
import csv
import io
import itertools
import re
import statistics
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from jaxmix._cli.tables.numbers import NUMBER
from jaxmix._cli.tables.table import plain_name

_PREAMBLE = 200  # rows among which the header is sought
_DATUM = re.compile(rf"{NUMBER}|(?i:\s*(nan?|n/a|null|[-+]?inf|#(n/a|[a-z/0]+[!?]))\s*$)")


class Record(NamedTuple):
    number: int
    first: int
    last: int
    """A quoted field can hold line ends, so a record has a first and a last line."""
    fields: list[str]

    @property
    def width(self) -> int:
        return max((i for i, field in enumerate(self.fields, 1) if field.strip()), default=0)

    def matches(self, names: Collection[str]) -> int:
        return len({*map(plain_name, self.fields)} & {*map(plain_name, names)})


def _records(text: bytes, separator: str, *, strict: bool = False) -> Iterator[Record]:
    csv.field_size_limit(2**31 - 1)
    lines = map(bytes.decode, io.BytesIO(text))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    last = 0
    try:
        for number, fields in enumerate(reader, 1):
            yield Record(number, last + 1, reader.line_num, fields)
            last = reader.line_num
    except csv.Error:
        raise csv.Error(f"line {last + 1}: a quote is opened and does not close its cell") from None


def _header(text: bytes, separator: str, names: Collection[str]) -> Record | None:
    """The row with most of the `names`; or else the last full row of words before the numbers."""
    rows = [row for row in itertools.islice(_records(text, separator), _PREAMBLE) if row.width]
    if not rows:
        return None
    if (best := max(rows, key=lambda row: row.matches(names))).matches(names):
        return best
    width = statistics.mode(row.width for row in reversed(rows))
    full = [row for row in rows if row.width >= width]
    words = list(itertools.takewhile(lambda row: not any(map(_DATUM.match, row.fields)), full))
    if not words:
        return None
    # Numbers that begin late are labels among words, and say nothing of where the data begin.
    return words[-1] if len(words) < min(len(full), 8) else words[0]


class Delimited(NamedTuple):
    name: str
    text: bytes
    separator: str
    header: Record

    @classmethod
    def find(cls, name: str, text: bytes, separators: str, names: Collection[str]) -> Self:
        """Take the first separator whose header has most of the `names`, and several columns."""
        if not re.search(rb"\S", text):
            raise ValueError(f"{name} is empty")
        found = [
            cls(name, text, separator, header)
            for separator in separators
            if (header := _header(text, separator, names))
        ]
        if not found:
            raise ValueError(f"{name} has no header: add a first line that names the columns")
        return max(found, key=lambda file: (file.header.matches(names), file.header.width > 1))

    @property
    def columns(self) -> list[str]:
        """Blank names get their position. Repeats get trailing spaces, so both can be reported."""
        seen: Counter[str] = Counter()
        names = []
        for position, field in enumerate(self.header.fields, 1):
            name = field.strip() or f"column {position}"
            names.append(name + " " * seen[name])
            seen[name] += 1
        return names

    def line_of(self, row: int) -> int:
        records = _records(self.text, self.separator)
        return next(itertools.islice(records, self.header.number + row, None)).first

    def parse(self, whole: Collection[str]) -> pl.DataFrame:
        """The cells as text, but for columns in `whole` if all of theirs are plain digits."""
        typed = [pl.UInt32 if plain_name(name) in whole else pl.String for name in self.columns]
        texts = [pl.String] * len(typed)
        for types in (typed, texts) if self._quotes_enclose_cells() else ():
            with contextlib.suppress(pl.exceptions.PolarsError):
                return self._read(self.text, self.header.first - 1, types)
        return self._read(self._regular(), 0, texts)

    def _quotes_enclose_cells(self) -> bool:
        """With any other quote, Polars may misread a cell, or panic."""
        if b'"' not in self.text:
            return True
        text = np.frombuffer(self.text + b"\n", np.uint8)
        quotes, is_edge = np.flatnonzero(text == ord('"')), np.zeros(256, bool)
        is_edge[list(f'"\r\n{self.separator}'.encode())] = True
        outside = np.concatenate([text[quotes[::2] - 1], text[quotes[1::2] + 1]])
        return len(quotes) % 2 == 0 and bool(is_edge[outside].all())

    def _read(self, text: bytes, n_above: int, types: Sequence[type[pl.DataType]]) -> pl.DataFrame:
        frame = pl.read_csv(
            text,
            separator=self.separator,
            skip_lines=n_above,
            schema_overrides=types,
            infer_schema=False,
        )
        frame.columns = self.columns
        return frame

    def _regular(self) -> bytes:
        """The rows again, with stray quotes escaped and extra fields, if they are empty, cut."""
        width, out = len(self.header.fields), io.StringIO()
        writer = csv.writer(out, delimiter=self.separator)
        writer.writerow(range(width))
        body = self.text.split(b"\n", self.header.last)[self.header.last :] or [b""]
        try:
            for row in _records(b"\n" * self.header.last + body[0], self.separator, strict=True):
                if len(row.fields) > width and row.width > width:
                    raise csv.Error(
                        f"line {row.first}: {row.width} fields under a header of {width}; "
                        f"a cell with {self.separator!r} in it needs quotes"
                    )
                if row.first > self.header.last:
                    writer.writerow(row.fields[:width])
        except csv.Error as error:
            raise ValueError(f"{self.name}, {error}") from None
        return out.getvalue().encode()
