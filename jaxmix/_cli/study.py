"""`jaxmix study`: its options. The work, which loads JAX, is in `study_report`."""

from pathlib import Path
from typing import Annotated

import typer

from jaxmix._cli import options


def command(
    file: Annotated[
        Path,
        typer.Argument(
            help="The study: truths, estimators and sizes.",
            metavar="STUDY.toml",
            exists=True,
            dir_okay=False,
        ),
    ],
    out: Annotated[
        Path, typer.Option(help="The folder for results. Run again to resume.", metavar="DIR")
    ],
    table: Annotated[
        Path | None, typer.Option(help="Write the whole table as CSV, TSV or Parquet.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(help="Compute on this Dask cluster.", metavar="ADDRESS")
    ] = None,
    json: options.Json = False,
) -> None:
    """Compare estimators on simulated data, over a grid of conditions."""
    from jaxmix._cli import study_file, study_report, writing

    writing.check_destination(table, file)
    results = study_report.run_file(study_file.read(file), out, scheduler)
    study_report.show(results, json)
    if table is not None:
        study_report.write(results, table)
