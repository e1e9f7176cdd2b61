"""Options that several commands share. Importing this loads no JAX, so `--help` is quick."""

import codecs
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import typer

MAX_RESAMPLES = 1_000_000


class Source(NamedTuple):
    """A file, and what the user has said of its form."""

    path: Path
    sheet: str | None = None
    encoding: str | None = None
    decimal: str | None = None

    @property
    def is_piped(self) -> bool:
        return str(self.path) == "-"

    @property
    def name(self) -> str:
        return "standard input" if self.is_piped else str(self.path)


class Request(NamedTuple):
    """What to compute from the data, and where to put it."""

    k: str | None
    resamples: int | None
    seed: int
    out: Path | None
    plot: Path | None
    json: bool


def _checked_k(text: str | None) -> str | None:
    if text not in (None, "auto") and not (text and text.isdecimal() and int(text) > 0):
        raise typer.BadParameter("must be a positive whole number, or auto")
    return text


def _checked_resamples(count: int | None) -> int | None:
    if count is not None and count != 0 and not 2 <= count <= MAX_RESAMPLES:
        raise typer.BadParameter(f"must be 0, or from 2 to the limit of {MAX_RESAMPLES:,}")
    return count


def _checked_encoding(name: str | None) -> str | None:
    try:
        "".encode(codecs.lookup(name or "utf-8").name)
    except LookupError:
        raise typer.BadParameter("must name an encoding, such as cp1251 or shift_jis") from None
    return name


def k_option(help: str, default: str | bool = True) -> Any:
    text = f"{help}, or auto to choose it from the data."
    return typer.Option(
        "--k", help=text, callback=_checked_k, metavar="N|auto", show_default=default
    )


def column(help: str, default: str | bool = True) -> Any:
    return typer.Option(help=help, metavar="COLUMN", show_default=default)


def output(help: str) -> Any:
    return typer.Option(help=f"{help}, as .csv, .tsv or .parquet.", metavar="FILE")


File = Annotated[
    Path,
    typer.Argument(
        help="A CSV, TSV, Parquet or xlsx file with a header, or - for standard input.",
        metavar="FILE",
        exists=True,
        dir_okay=False,
        allow_dash=True,
    ),
]
Count = Annotated[str | None, column("How many times each row counts.", "count, if present")]
Resamples = Annotated[
    int | None,
    typer.Option(
        help="Bootstrap resamples behind the 95% intervals; 0 for none.",
        callback=_checked_resamples,
        metavar="N",
        show_default="fewer for larger data",
    ),
]
Seed = Annotated[
    int, typer.Option(help="The seed of the resamples.", min=0, max=2**63 - 1, metavar="N")
]
Plot = Annotated[
    Path | None, typer.Option(help="Draw the result, as .png, .svg or .pdf.", metavar="FILE")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of tables.")]
Sheet = Annotated[
    str | None, typer.Option(help="The sheet of a workbook.", metavar="NAME", show_default="first")
]
Encoding = Annotated[
    str | None,
    typer.Option(
        help="The encoding of text that is not UTF-8, UTF-16 or Windows-1252.",
        callback=_checked_encoding,
        metavar="NAME",
    ),
]
Decimal = Annotated[
    Literal[".", ","] | None,
    typer.Option(help="The decimal mark, where the file leaves it in doubt."),
]
