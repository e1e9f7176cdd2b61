"""Results as short tables. A result gives its `Page`, which a terminal and a notebook both show."""

import html
import itertools
import re
import textwrap
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np

from jaxmix._core.text import number, printable
from jaxmix.numerics.precision import is_concrete

T = TypeVar("T", bound=type)

MOST_ROWS = 16
_FIRST_ROWS = 10  # of a table that has more than the most
_MOST_CHARACTERS = 120
_KNOWN = np.ndarray | np.generic | jax.Array | int | float | str
_NUMBER = re.compile(r"[-+\d.,e]*|nan|-?inf")


class Table(NamedTuple):
    headings: Sequence[str]
    rows: Iterable[Sequence[Any]]
    """Text or numbers. Only the rows that are shown are read, so a generator may be long."""
    n_rows: int = 0
    """How many rows there are, where that may be more than are shown."""


Page = list[str | Table]


def shown(page: Callable[[Any], Page | None]) -> Callable[[T], T]:
    """Make a class print as `page(instance)`, or on one line where there is no page to show."""

    def rendered(result: Any, render: Callable[[str | Table], str]) -> str | None:
        # Traces and `tree.map` leave fields that are no numbers, or have lost an axis.
        if not all(isinstance(x, _KNOWN) for x in jax.tree.leaves(result)) or not is_concrete(
            result
        ):
            return None
        try:
            return "\n".join(map(render, page(result) or [])) or None
        except (AttributeError, IndexError, TypeError, ValueError):
            return None

    def decorate(cls: Any) -> Any:
        cls.__repr__ = lambda result: rendered(result, as_text) or one_line(result)
        cls._repr_html_ = lambda result: rendered(result, _html)
        return cls

    return decorate


def one_line(value: Any) -> str:
    """The fields of a record or a named tuple as they are, whether they are numbers or not."""
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        names = value._fields
    elif hasattr(value, "fields") and hasattr(value, "ranks"):
        names = [field.name for field in value.fields() if "static" not in field.metadata]
    else:
        with np.printoptions(precision=6, threshold=24, suppress=True):
            return str(value)
    fields = (f"{x}={one_line(y)}" for x in names if (y := getattr(value, x)) is not None)
    return f"{type(value).__name__}({', '.join(fields)})"


def _cells(table: Table) -> tuple[list[list[str]], list[bool]]:
    """The headings and rows as text, and which columns hold numbers."""
    rows = list(itertools.islice(table.rows, _FIRST_ROWS if _rest(table) else None))
    cells = [
        [printable(x, _MOST_CHARACTERS) if isinstance(x, str) else number(x) for x in row]
        for row in [table.headings, *rows]
    ]
    columns = zip(*cells, strict=True)
    return cells, [all(map(_NUMBER.fullmatch, column[1:])) for column in columns]


def _rest(table: Table) -> str:
    return f"… and {table.n_rows - _FIRST_ROWS:,} more rows" if table.n_rows > MOST_ROWS else ""


def _width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(c) in "WF" for c in text)
    return len(text) + wide - sum(unicodedata.category(c) == "Mn" for c in text)


def as_text(block: str | Table) -> str:
    if isinstance(block, str):
        return textwrap.fill(printable(block), 100, subsequent_indent="  ", break_on_hyphens=False)
    cells, numeric = _cells(block)
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]

    def padded(cell: str, width: int, right: bool) -> str:
        space = " " * (width - _width(cell))
        return space + cell if right else cell + space

    lines = ["  ".join(map(padded, row, widths, numeric)) for row in cells] + [_rest(block)]
    return "\n".join(f"  {line}".rstrip() for line in lines if line)


def _html(block: str | Table) -> str:
    # Jupyter would typeset what stands between two dollar signs, but for these classes.
    inert = 'class="tex2jax_ignore mathjax_ignore"'
    if isinstance(block, str):
        return f"<p {inert}>{html.escape(printable(block))}</p>"
    (headings, *rows), numeric = _cells(block)

    def line(cells: list[str], tag: str) -> str:
        sides = ("right" if right else "left" for right in numeric)
        escaped = zip(map(html.escape, cells), sides, strict=True)
        return (
            "<tr>"
            + "".join(f'<{tag} style="text-align:{y}">{x}</{tag}>' for x, y in escaped)
            + "</tr>"
        )

    body = "".join(line(row, "td") for row in rows)
    rest = _rest(block) and _html(_rest(block))
    return (
        f"<table {inert}><thead>{line(headings, 'th')}</thead><tbody>{body}</tbody></table>{rest}"
    )
