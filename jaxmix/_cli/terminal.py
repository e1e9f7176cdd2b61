"""Lines and tables on standard output, and remarks on standard error. Labels stay inert text."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from jaxmix._core.display import Table, as_text
from jaxmix._core.text import printable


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


def show_table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    say("", *as_text(Table(headings, rows)).split("\n"), "")
