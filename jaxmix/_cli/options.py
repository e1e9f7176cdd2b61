"""Options that several commands share. Importing this loads no JAX, so `--help` is quick."""

from pathlib import Path
from typing import Annotated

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
