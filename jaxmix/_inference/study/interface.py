"""`jm.study`. The files that it calls import Polars, so they load on first use."""

import dataclasses
import os
import uuid
from collections.abc import Collection, Mapping
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from jaxmix._core.faults import check_size
from jaxmix._core.keys import Key
from jaxmix._core.sizing import MEMORY_BUDGET
from jaxmix._inference.study.chunks import Task, default_batch
from jaxmix._inference.study.design import Condition, conditions
from jaxmix._inference.study.experiment import Experiment, Run
from jaxmix.numerics.precision import float64

if TYPE_CHECKING:
    import polars as pl

MAX_REPLICATES = 4 * 10**9  # replicates are numbered in 32 bits


def _tasks(
    key: Key, grid: list[Condition], run: Run, vectorized: bool, batch: int | None, keep: bool
) -> list[Task]:
    """A task for each condition. Tracing them all now finds mistakes before any work is done."""
    programs: dict[Any, tuple[Experiment, int]] = {}

    def program(condition: Condition) -> tuple[Experiment, int]:
        experiment = Experiment(run, condition.static)
        if not vectorized:
            return experiment, 1
        try:
            identity = experiment.trace(key, condition.traced)
        except Exception as error:
            error.add_note(
                f"This was in the condition {condition.labels}, where the key and "
                f"{list(condition.traced)} are traced. Host code needs vectorized=False."
            )
            raise
        host = uuid.uuid4() if identity.calls_host else None
        experiment = dataclasses.replace(experiment, identity=identity, host=host)
        return experiment, batch or default_batch(experiment, key, condition.traced)

    def task(condition: Condition) -> Task:
        leaves, tree = jax.tree.flatten(condition.traced)
        kind = (condition.kind, tree, *((np.shape(x), x.dtype) for x in leaves))
        if kind not in programs:
            programs[kind] = program(condition)
        experiment, size = programs[kind]
        return Task(experiment, condition.traced, key, size, keep)

    return list(map(task, grid))


def study(
    key: Any,
    design: Mapping[str, Any],
    run: Run,
    *,
    n_replicates: int,
    out: str | os.PathLike[str] | None = None,
    executor: Executor | None = None,
    traced: Collection[str] = (),
    keep_replicates: bool = False,
    vectorized: bool = True,
    version: str | int | None = None,
    batch: int | None = None,
    chunk: int | None = None,
    progress: bool = False,
) -> "pl.DataFrame":
    """Repeat `run` under every condition of `design`, and summarise each condition in a row.

    Args:
        key: a JAX key or an integer seed. Replicate i has the same key in every condition.
        design: each factor's levels, as a list or as `{name: level}`.
        run: `run(key, **condition)` computes one replicate and returns a dict of numbers or arrays.
            A result that is not finite counts as a failure.
        n_replicates: replicates of each condition.
        out: a folder that keeps finished chunks, so that the same call resumes or extends them.
        executor: where to compute chunks; by default here, on every core or device.
        traced: factors to trace, as floats always are, so that their levels share a compilation.
        keep_replicates: whether to store every row, in `out` or else in the column `replicates`.
        vectorized: False calls `run` on the host, once for each replicate.
        version: names the state of host code, which has no fingerprint. Change it with the code.
        batch: replicates that each core or device holds at once.
        chunk: replicates in each task and file; by default, 128 batches.
        progress: whether to show a bar, with the time left, on standard error.

    >>> def run(key, scale):
    ...     return {"x": scale * jax.random.uniform(key)}
    >>> study(0, {"scale": [2.0, 4.0]}, run, n_replicates=10_000)["x_mean"].round(1).to_list()
    [1.0, 2.0]
    """
    from jaxmix._inference.study.running import run_study

    count = check_size("n_replicates", n_replicates, most=MAX_REPLICATES)
    batch = None if batch is None else check_size("batch", batch, most=2**24)
    chunk = None if chunk is None else check_size("chunk", chunk)
    if executor is not None and not isinstance(executor, Executor):
        raise ValueError(
            "executor must be a concurrent.futures.Executor, such as Dask's client.get_executor()"
        )
    with float64() as tracing:
        if tracing:
            raise ValueError("a study runs from the host, so it cannot be traced")
        if (root := Key.read(key)).batch_shape:
            raise ValueError("a study takes one key, not a batch")
        grid = conditions(design, traced)
        if keep_replicates and out is None:  # a row takes a number and a result, in several copies
            rows = count * len(grid)
            check_size("without out=, the rows to keep", rows, most=MEMORY_BUDGET // 64)
        tasks = _tasks(root, grid, run, vectorized, batch, keep_replicates)
    if chunk is not None:
        tasks = [task._replace(batch=min(task.batch, chunk)) for task in tasks]
    unseen = not vectorized or any(task.experiment.host for task in tasks)
    if out is not None and unseen and version is None:
        raise ValueError(
            "a change to host code cannot be detected, so out= needs version=, such as "
            'version="1". Change it whenever the code changes.'
        )
    return run_study(
        grid,
        tasks,
        count=count,
        chunk=chunk,
        out=out,
        version=None if version is None else str(version),
        executor=executor,
        progress=progress,
    )
