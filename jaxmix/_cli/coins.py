"""`jaxmix coins`: its options. The work, which loads JAX, is in `coins_report`."""

from pathlib import Path
from typing import Annotated

import typer

from jaxmix._cli import options


def command(
    file: options.File,
    k: Annotated[
        str | None, options.k_option("The number of types of coin", show_default="any distribution")
    ] = None,
    heads: Annotated[
        str | None, typer.Option(help="The column of heads.", show_default="heads or successes")
    ] = None,
    tosses: Annotated[
        str | None,
        typer.Option(
            help="The column of tosses, or one number for all.", show_default="tosses or trials"
        ),
    ] = None,
    count: options.Count = None,
    resamples: options.Resamples = None,
    seed: options.Seed = 0,
    out: Annotated[
        Path | None, typer.Option(help="Write each row with its posterior mean and interval.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Learn the biases of many coins from a few tosses of each."""
    from jaxmix._cli import coins_report, writing

    writing.check_destination(out, file)
    records = coins_report.read_coins(file, heads, tosses, count)
    if k is None:
        coins_report.report_distribution(records, json)
    else:
        coins_report.report_spikes(records, k, resamples, seed, json)
    if out is not None:
        coins_report.write_rows(records, seed, out)
