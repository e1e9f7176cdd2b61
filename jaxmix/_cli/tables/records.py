"""The rows of delimited text, one at a time."""

import csv
import io
from collections.abc import Collection, Iterator
from typing import NamedTuple

from jaxmix._cli.tables.table import plain_name


class Record(NamedTuple):
    number: int
    first: int
    last: int
    """A quoted field can hold line ends, so a record has a first and a last line."""
    fields: list[str]

    @property
    def width(self) -> int:
        return max((i for i, field in enumerate(self.fields, 1) if field.strip()), default=0)

    def cell(self, position: int) -> str:
        return self.fields[position].strip() if position < len(self.fields) else ""

    def matches(self, names: Collection[str]) -> int:
        return len({*map(plain_name, self.fields)} & {*map(plain_name, names)})


def records(text: bytes, separator: str, *, strict: bool = False) -> Iterator[Record]:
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
