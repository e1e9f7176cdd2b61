"""Run a study from a file, and print its table."""

import json
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import polars as pl

from jaxmix._cli import report, study_file, writing
from jaxmix._core.results import Status
from jaxmix._inference.study.interface import study


def run_file(plan: study_file.Study, out: Path, scheduler: str | None) -> pl.DataFrame:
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
        return study(
            plan.seed,
            plan.design,
            study_file.run,
            n_replicates=plan.n_replicates,
            out=out,
            executor=executor,
            traced=plan.traced,
            keep_replicates=plan.keep_replicates,
            progress=True,
        )


def show(results: pl.DataFrame, as_json: bool) -> None:
    if as_json:
        print(json.dumps({"conditions": report.plain(results.to_dicts())}))
        return
    factors = results.columns[: results.columns.index("n_replicates")]
    errors = {"mean": "Mean error", "mcse": "± (s.e.)", "median": "Median", "q95": "95% below"}
    rows = [
        [
            *(f"{row[name]:,}" if isinstance(row[name], int) else row[name] for name in factors),
            *(report.number(row[f"error_{name}"]) for name in errors),
            f"{row['error_failures']:,}",
        ]
        for row in results.to_dicts()
    ]
    report.show_table([*factors, *errors.values(), "Failures"], rows)
    report.say(f"{results['n_replicates'][0]:,} replicates of each condition.")
    for status in (Status.NOT_CONVERGED, Status.NOT_IDENTIFIED):
        if share := results[f"{status.name.lower()}_mean"].to_numpy().max():
            report.say(f"Up to {share:.2%} of a condition's fits: {status.name}. {status.message}")


def write(results: pl.DataFrame, path: Path) -> None:
    writing.write_table(path, {column.name: np.asarray(column) for column in results})
