"""`jaxmix dice`: its options. The work, which loads JAX, is in `dice_report`."""

from pathlib import Path
from typing import Annotated

import typer

from jaxmix._cli import options


def command(
    file: options.File,
    k: Annotated[str, options.k_option("The number of types of unit")] = "2",
    unit: Annotated[str, typer.Option(help="The column of units, such as people.")] = "unit",
    item: Annotated[str, typer.Option(help="The column of the items that they show.")] = "item",
    count: options.Count = None,
    method: Annotated[str, typer.Option(help="regularized, mle or moments.")] = "regularized",
    top: Annotated[int, typer.Option(help="Items to show for each type.", min=1)] = 8,
    resamples: options.Resamples = None,
    seed: options.Seed = 0,
    out: Annotated[
        Path | None,
        typer.Option(help="Write each unit's type to this CSV, TSV or Parquet file."),
    ] = None,
    json: options.Json = False,
) -> None:
    """Learn types of unit from the few items that each has shown."""
    from jaxmix._cli import dice_report, writing

    writing.check_destination(out, file)
    log = dice_report.read_log(file, unit, item, count)
    dice_report.report_types(log, k, method, top, resamples, seed, out, json)
