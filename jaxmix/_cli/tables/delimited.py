"""Delimited text: its separator and its cells."""

import contextlib
import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple, Self

import polars as pl

from jaxmix._cli.options import Source
from jaxmix._cli.tables import quotes
from jaxmix._cli.tables.header import Sought, find_header, is_words
from jaxmix._cli.tables.numbers import NUMBER
from jaxmix._cli.tables.records import Record, records
from jaxmix._cli.tables.table import plain_name

_PREAMBLE = 200  # rows by which the header and the separator are told


def _preamble(text: bytes, separator: str) -> list[Record]:
    return [row for row in itertools.islice(records(text, separator), _PREAMBLE) if row.width]


class Delimited(NamedTuple):
    name: str
    text: bytes
    separator: str
    header: Record
    sample: list[Record]
    """The first rows below the header."""
    quoted: bool = True
    """Whether quotes enclose cells, or are characters like any other."""

    @classmethod
    def find(cls, source: Source, text: bytes, separators: str, sought: Sought) -> Self:
        """Take the first separator whose header has most of the names, and several columns."""
        if not re.search(rb"\S", text):
            raise ValueError(f"{source.name} is empty")
        rows = {separator: _preamble(text, separator) for separator in separators}
        found = [
            cls(source.name, text, separator, header, [x for x in top if x.first > header.last])
            for separator, top in rows.items()
            if (header := find_header(top, sought))
        ]
        file = max(
            found,
            key=lambda file: (file.header.matches(sought.names), file.header.width > 1),
            default=None,
        )
        # Any text is one column of words under a separator that it lacks.
        if file is None or (len(found) < len(separators) and file._is_only_words(sought)):
            line = min((each[0].first for each in rows.values() if each), default=1)
            raise ValueError(
                f"{source.name} has no header: line {line} is followed by no row of names, or "
                "could be data itself. Make the first line name the columns."
            )
        if len(separators) == 1:
            return file
        file._refuse_spaces()
        if file._may_split_decimals(sought) and source.decimal != ".":
            if source.decimal:
                return cls.find(source, text, ";", sought)
            row = max(file.sample, key=lambda row: row.width)
            raise ValueError(
                f"{source.name}, line {row.first}, column {', '.join(file.columns)!r}: "
                f"{','.join(row.fields)!r} could be one number or two; "
                "say which mark is the decimal one, with --decimal . or --decimal ,"
            )
        return file._replace(quoted=not quotes.are_text(text, file.separator, file.header.first))

    def may_begin_lower(self, sought: Sought) -> bool:
        """Whether the header was told by its place alone, and has another row of words below."""
        return not self.header.matches(sought.names) and any(map(is_words, self.sample[:1]))

    def _is_only_words(self, sought: Sought) -> bool:
        if self.header.width > 1 or self.header.matches(sought.names):
            return False
        return not any(re.match(NUMBER, row.fields[0]) for row in self.sample)

    def _refuse_spaces(self) -> None:
        """Under `height weight`, 179 169 is no more one number than it is two."""
        if self.header.width > 1 or (n_words := len(self.columns[0].split())) < 2:
            return
        rows = self.sample
        parts = [row.fields[0].strip() for row in rows]
        # No number of its own begins as the 050 in 1 050 does.
        spaced = rf"[-+]?[\d.,]+( +(?!0\d)[-+]?[\d.,]+){{1,{n_words - 1}}}"
        if rows and all(re.fullmatch(spaced, cell) for cell in parts):
            raise ValueError(
                f"{self.name}, line {rows[0].first}, column {self.columns[0]!r}: {parts[0]!r} "
                "could be several numbers. Separate columns with commas or tabs, or take the "
                "spaces out of the numbers."
            )

    def _may_split_decimals(self, sought: Sought) -> bool:
        """Under `height, cm`, whose comma has a space as no other does, 168,9 may be one number."""
        if self.separator != "," or len(self.header.fields) != 2:
            return False
        head = itertools.islice(io.BytesIO(self.text), self.header.first - 1, _PREAMBLE)
        header, *lines = [line.decode().strip() for line in head] or [""]
        both = self.header.matches(sought.names) == 2 and header not in sought.names
        if ", " not in header or '"' in header or both or self.header.matches(sought.whole):
            return False
        numbers = all(re.fullmatch(r"([-+−]?\d+(,\d+)?)?", line) for line in lines)
        return numbers and any("," in line for line in lines)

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
        if not self.quoted:
            return self.header.last + row + 1
        rows = records(self.text, self.separator)
        return next(itertools.islice(rows, self.header.number + row, None)).first

    def parse(self, whole: Collection[str]) -> pl.DataFrame:
        """The cells as text, but for columns in `whole` if all of theirs are plain digits."""
        frame = self._cells(whole)
        if b'"' in self.text and frame.height + self.header.last < self._n_lines():
            self._refuse_swallowed_rows(frame)
        return frame

    def _n_lines(self) -> int:
        return self.text.count(b"\n") + (not self.text.endswith(b"\n"))

    def _cells(self, whole: Collection[str]) -> pl.DataFrame:
        typed = [pl.UInt32 if plain_name(name) in whole else pl.String for name in self.columns]
        texts = [pl.String] * len(typed)
        regular = not self.quoted or quotes.enclose_cells(self.text, self.separator)
        for types in (typed, texts) if regular else ():
            with contextlib.suppress(pl.exceptions.PolarsError):
                return self._read(self.text, self.header.first - 1, types)
        return self._read(self._regular(), 0, texts)

    def _refuse_swallowed_rows(self, frame: pl.DataFrame) -> None:
        if found := quotes.swallowing_cell(frame, self.separator):
            raise ValueError(
                f"{self.name}, line {self.line_of(found[0])}, column {found[1]!r}: a quote "
                'opens a cell that takes in the next rows; write a quote that is text as """"'
            )

    def _read(self, text: bytes, n_above: int, types: Sequence[type[pl.DataType]]) -> pl.DataFrame:
        frame = pl.read_csv(
            text,
            separator=self.separator,
            quote_char='"' if self.quoted else None,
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
            for row in records(b"\n" * self.header.last + body[0], self.separator, strict=True):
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
