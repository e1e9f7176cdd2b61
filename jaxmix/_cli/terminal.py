"""Lines and tables on standard output, and remarks on standard error. Labels stay inert text."""

import os
import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich.cells import cell_len

from jaxmix._core.text import printable

_GAP = "   "
_NARROWEST = 24


def say(*lines: str) -> None:
    try:
        print(*map(printable, lines), sep="\n", flush=True)
    except BrokenPipeError:  # the reader has had enough, but there may be files to write
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def note(text: str) -> None:
    print(*map(printable, text.split("\n")), sep="\n", file=sys.stderr)


def is_watched() -> bool:
    return sys.stderr.isatty()


@contextmanager
def busy(doing: str) -> Iterator[None]:
    """A line that stays until the work is done, since compiling shows no progress bar."""
    if is_watched():
        print(f"{doing}...", end="\r", file=sys.stderr, flush=True)
    try:
        yield
    finally:
        if is_watched():
            print("\x1b[K", end="", file=sys.stderr, flush=True)


def show_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Aligned columns. In a terminal, a long last column wraps under itself."""
    cells = [list(map(printable, row)) for row in (headings, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    indent = sum(widths[:-1]) + len(_GAP) * (len(widths) - 1)
    if sys.stdout.isatty():
        room = shutil.get_terminal_size().columns - indent
        widths[-1] = min(widths[-1], max(room, _NARROWEST))

    def lines(row: list[str]) -> list[str]:
        start = "".join(
            cell + " " * (width - cell_len(cell)) + _GAP
            for cell, width in zip(row[:-1], widths, strict=False)
        )
        first, *rest = textwrap.wrap(row[-1], widths[-1] or 1) or [""]
        return [(start + first).rstrip(), *(" " * indent + line for line in rest)]

    head, *body = map(lines, cells)
    say("", *head, "-" * (indent + widths[-1]), *(line for row in body for line in row), "")
