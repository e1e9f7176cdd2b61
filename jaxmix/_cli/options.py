"""Options that several commands share. Importing this loads no JAX, so `--help` is quick."""

from pathlib import Path
from typing import Annotated, Any

import typer

File = Annotated[
    Path,
    typer.Argument(
        help="A CSV, TSV, Parquet or xlsx file, or - for standard input.",
        metavar="FILE",
        exists=True,
        dir_okay=False,
        allow_dash=True,
    ),
]
Count = Annotated[
    str | None,
    typer.Option(
        help="The column that says how often a row counts.", show_default="count, if present"
    ),
]
Resamples = Annotated[
    int | None,
    typer.Option(
        help="Bootstrap resamples; 0 for no intervals.",
        min=0,
        max=10**8,
        show_default="fewer for larger data",
    ),
]
Seed = Annotated[int, typer.Option(help="The seed of the resamples.", min=0, max=2**63 - 1)]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of tables.")]


def _read_k(text: str) -> str:
    if text != "auto" and not (text.isdecimal() and int(text) > 0):
        raise typer.BadParameter("must be a positive whole number, or auto")
    return text


def k_option(help: str, **more: Any) -> Any:
    return typer.Option(
        "--k", help=f"{help}, or auto to test for it.", parser=_read_k, metavar="N|auto", **more
    )
