"""`jaxmix gaussians`: its options. The work, which loads JAX, is in `gaussians_report`."""

from typing import Annotated

import typer

from jaxmix._cli import options


def command(
    file: options.File,
    k: Annotated[str, options.k_option("The number of Gaussians, 1 or 2")] = "2",
    columns: Annotated[
        list[str] | None,
        typer.Option(
            help="The columns to fit, with commas between them; or repeat the option.",
            show_default="every column of numbers",
        ),
    ] = None,
    count: options.Count = None,
    method: Annotated[
        str, typer.Option(help="regularized, mle, moments or projections.")
    ] = "regularized",
    covariance: Annotated[str, typer.Option(help="full, or tied for a shared one.")] = "full",
    resamples: options.Resamples = None,
    seed: options.Seed = 0,
    json: options.Json = False,
) -> None:
    """Learn two Gaussians from points, or from bins with a count."""
    from jaxmix._cli import gaussians_report

    records = gaussians_report.read_points(file, columns or [], count)
    gaussians_report.report_gaussians(records, k, method, covariance, resamples, seed, json)
