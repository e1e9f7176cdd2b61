"""Each command's options. The work loads JAX, so it is imported only when a command runs."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from jaxmix._cli import options
from jaxmix._cli.destinations import check_destinations
from jaxmix._cli.options import Request, Source, column, k_option, output

app = typer.Typer(
    help="Learn mixtures when each individual is seen only a few times.",
    epilog="Compiled code is kept in your cache folder, so repeat runs are quicker. "
    "JAXMIX_NO_CACHE=1 turns that off.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


@app.command(no_args_is_help=True, short_help="Rates of success, from a few trials of each unit.")
def coins(
    file: options.File,
    k: Annotated[str | None, k_option("The number of types of coin", "any distribution")] = None,
    heads: Annotated[str | None, column("The successes.", "heads or successes")] = None,
    tosses: Annotated[
        str | None, column("The trials, or one number for all rows.", "tosses or trials")
    ] = None,
    count: options.Count = None,
    by: Annotated[str | None, column("Fit each group with a label in this column apart.")] = None,
    resamples: options.Resamples = None,
    seed: options.Seed = 0,
    out: Annotated[
        Path | None, output("Write each row's own estimated bias, or with --by each group's fit")
    ] = None,
    plot: options.Plot = None,
    json: options.Json = False,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
) -> None:
    """Learn the biases of many coins from a few tosses of each.

    A coin is any unit with a chance of success, its bias: a batter, a family, a batch of parts.
    FILE has a row for each coin, with its heads (successes) and tosses (trials).
    """
    source = Source(file, sheet, encoding, decimal)
    check_destinations(source, out, plot)
    from jaxmix._cli import coins

    request = Request(k, resamples, seed, out, plot, json)
    if by is None:
        coins.run(coins.read(source, heads, tosses, count), request)
    else:
        from jaxmix._cli import coin_groups

        coin_groups.run(coins.read(source, heads, tosses, count, by), request)


@app.command(no_args_is_help=True, short_help="Types of unit, from the few items that each shows.")
def dice(
    file: options.File,
    k: Annotated[str, k_option("The number of types of unit")] = "2",
    unit: Annotated[str, column("The units, such as customers or documents.")] = "unit",
    item: Annotated[str, column("The items that they show, such as products or words.")] = "item",
    count: options.Count = None,
    method: Annotated[
        Literal["regularized", "mle", "moments"], typer.Option(help="The estimator.")
    ] = "regularized",
    top: Annotated[
        int, typer.Option(help="Items to show for each type.", min=1, max=100, metavar="N")
    ] = 8,
    resamples: options.Resamples = None,
    seed: options.Seed = 0,
    out: Annotated[Path | None, output("Write each unit's likeliest type")] = None,
    plot: options.Plot = None,
    json: options.Json = False,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
) -> None:
    """Learn types of unit from the few items that each has shown.

    FILE has a row for each time that a unit showed an item, such as a customer and a purchase.
    """
    source = Source(file, sheet, encoding, decimal)
    check_destinations(source, out, plot)
    from jaxmix._cli import dice

    request = Request(k, resamples, seed, out, plot, json)
    dice.run(dice.read(source, unit, item, count), request, method, top)


@app.command(no_args_is_help=True, short_help="Two overlapping groups, from measurements.")
def gaussians(
    file: options.File,
    k: Annotated[str, k_option("The number of Gaussians, 1 or 2")] = "2",
    columns: Annotated[
        list[str] | None,
        typer.Option(
            help="The columns to fit, with commas between them; or repeat the option.",
            metavar="A,B",
            show_default="every column of numbers",
        ),
    ] = None,
    count: options.Count = None,
    method: Annotated[
        Literal["regularized", "mle", "moments", "projections"],
        typer.Option(help="The estimator.", metavar="regularized|mle|moments|projections"),
    ] = "regularized",
    covariance: Annotated[
        Literal["full", "tied"], typer.Option(help="One for each component, or a shared one.")
    ] = "full",
    resamples: options.Resamples = None,
    seed: options.Seed = 0,
    out: Annotated[Path | None, output("Write each row with its likeliest component")] = None,
    plot: options.Plot = None,
    json: options.Json = False,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
) -> None:
    """Learn two Gaussians, however much they overlap.

    FILE has a row for each point and a column for each measurement, or bins with a count.
    """
    source = Source(file, sheet, encoding, decimal)
    check_destinations(source, out, plot)
    from jaxmix._cli import gaussians

    request = Request(k, resamples, seed, out, plot, json)
    gaussians.run(gaussians.read(source, columns or [], count), request, method, covariance)


@app.command(no_args_is_help=True, short_help="Compare estimators on simulated data.")
def study(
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
    table: Annotated[Path | None, output("Write the whole table")] = None,
    plot: options.Plot = None,
    scheduler: Annotated[
        str | None, typer.Option(help="Compute on this Dask cluster.", metavar="ADDRESS")
    ] = None,
    json: options.Json = False,
) -> None:
    """Compare estimators on simulated data, over a grid of conditions."""
    check_destinations(Source(file), table, plot, to_be_made=out)
    from jaxmix._cli import study, study_file

    study.report(study.run(study_file.read(file), out, scheduler), table, plot, json)
