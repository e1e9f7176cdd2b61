"""`jaxmix coins`: its options. The work, which loads JAX, is in `coins_report`."""

from typing import Annotated

import typer

from jaxmix._cli import options


def command(
    file: options.File,
    k: Annotated[int, typer.Option("--k", help="The number of types of coin.", min=1)] = 2,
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
    json: options.Json = False,
) -> None:
    """Learn the biases of many coins from a few tosses of each."""
    from jaxmix._cli import coins_report

    records = coins_report.read_coins(file, heads, tosses, count)
    coins_report.report_spikes(records, k, resamples, seed, json)
