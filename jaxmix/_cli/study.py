"""`jaxmix study`."""

from contextlib import ExitStack
from pathlib import Path

import polars as pl

import jaxmix as jm
from jaxmix._cli import study_file
from jaxmix._cli.figures import panels
from jaxmix._cli.report import message, show_json
from jaxmix._cli.tables.writing import write_table
from jaxmix._cli.terminal import is_watched, say, show_table
from jaxmix._core.results import Status
from jaxmix._core.text import number

_ERRORS = {"mean": "Mean error", "mcse": "± (s.e.)", "median": "Median", "q95": "95% below"}


def run(plan: study_file.Study, out: Path, scheduler: str | None) -> pl.DataFrame:
    with ExitStack() as stack:
        executor = None
        if scheduler is not None:
            try:
                from distributed import Client
            except ImportError:
                raise ValueError(
                    '--scheduler needs Dask: pip install "dask[distributed]"'
                ) from None
            executor = stack.enter_context(Client(scheduler)).get_executor(pure=False)
        return jm.study(
            plan.seed,
            plan.design,
            study_file.run,
            n_replicates=plan.n_replicates,
            out=out,
            executor=executor,
            traced=plan.traced,
            keep_replicates=plan.keep_replicates,
            progress=is_watched(),
        )


def report(results: pl.DataFrame, table: Path | None, plot: Path | None, json: bool) -> None:
    factors = results.columns[: results.columns.index("n_replicates")]
    if json:
        show_json(conditions=results.to_dicts())
    else:
        _show_conditions(results, factors)
    if table:
        write_table(table, results)
    if plot:
        # The error against the first size that varies, or else against the estimator.
        varying = (name for name in factors[2:] if results[name].n_unique() > 1)
        with panels(plot, height=4.8) as ax:
            jm.plot.study(results, next(varying, "estimator"), "error", ax=ax)
            ax.set_ylabel("Mean distance to the truth")


def _show_conditions(results: pl.DataFrame, factors: list[str]) -> None:
    rows = [
        [
            *(f"{row[name]:,}" if isinstance(row[name], int) else row[name] for name in factors),
            *(number(row[f"error_{name}"]) for name in _ERRORS),
            f"{row['error_failures']:,}",
        ]
        for row in results.to_dicts()
    ]
    show_table([*factors, *_ERRORS.values(), "Failures"], rows)
    say(f"{results['n_replicates'][0]:,} replicates of each condition.")
    for status in (Status.NOT_CONVERGED, Status.NOT_IDENTIFIED):
        if share := results[f"{status.name.lower()}_mean"].to_numpy().max():
            say(f"Up to {share:.2%} of a condition's fits: {status.name}. {message(status)}")
