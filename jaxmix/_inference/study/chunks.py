"""Compute a chunk: some consecutive replicates of one condition, here or on a worker."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmix._core import batching
from jaxmix._core.fingerprint import Fingerprint
from jaxmix._core.keys import Key
from jaxmix._core.program import split
from jaxmix._inference.replicates import Numbers, evaluate
from jaxmix._inference.study.experiment import Experiment
from jaxmix._inference.study.summaries import Summary
from jaxmix.numerics.precision import afresh, float64

Columns = dict[str, np.ndarray]


class Task(NamedTuple):
    """Replicates `start` to `stop` of a condition, `batch` at a time."""

    experiment: Experiment
    values: dict[str, Any]
    key: Key
    batch: int
    keep: bool
    start: int = 0
    stop: int = 0


class Chunk(NamedTuple):
    start: int
    stop: int
    summaries: dict[str, Summary]
    rows: Columns | None


def _replicate(experiment: Experiment, key: Array, values: Any, numbers: Numbers) -> Any:
    with afresh():  # as its fingerprint was taken
        return experiment(jax.random.fold_in(key, numbers.number - np.uint32(1)), values)


def _batch(numbers: Numbers, size: int, **given: Any) -> Any:
    """The `size` replicates from `numbers` on. Spare ones are real too, as `run` can skip none."""
    following = Numbers(numbers.number + jnp.arange(size, dtype=jnp.uint32))
    return jax.vmap(lambda numbers: _replicate(numbers=numbers, **given))(following)


def default_batch(experiment: Experiment, key: Key, values: dict[str, Any]) -> int:
    """Half the usual batch, since a short study pays for a whole one."""
    given = {"experiment": experiment, "key": key, "values": values}
    call = split(_replicate, given | {"numbers": Numbers.span(0, 1)})
    return max(batching.default_batch(call) // 2, 1)


_VERIFIED: set[Fingerprint | None] = set()


def _verify(task: Task) -> None:
    """A worker imports its own copy of the code, which may be older."""
    if task.experiment.identity in _VERIFIED:
        return
    if task.experiment.trace(task.key, task.values) != task.experiment.identity:
        raise ValueError(
            "run traces to another program than when the study began. Every worker needs the same "
            "code and versions, and run must take all its randomness from its key."
        )
    _VERIFIED.add(task.experiment.identity)


def _traced(task: Task) -> Columns:
    _verify(task)
    firsts: Any = np.arange(task.start + 1, task.stop + 1, task.batch, dtype=np.uint32)
    results = evaluate(
        _batch,
        batch=1,
        numbers=Numbers(firsts),
        size=task.batch,
        experiment=task.experiment,
        key=task.key,
        values=task.values,
    )
    count = task.stop - task.start
    rows = len(firsts) * task.batch
    return _columns({name: x.reshape(rows, *x.shape[2:])[:count] for name, x in results.items()})


def _on_host(task: Task) -> Columns:
    """A replicate fails in the columns that it lacks, and in all of them if it raises.

    If the whole first chunk raises, the fault is in `run`.
    """
    count, key = task.stop - task.start, task.key.unwrap()
    values = jax.tree.map(lambda x: x if x.ndim else x.item(), task.values)
    results: Columns = {}
    errors = []
    for row in range(count):
        try:
            result = task.experiment(jax.random.fold_in(key, task.start + row), values)
        except (ValueError, ArithmeticError) as error:
            errors.append(error)
            continue
        for name, value in _columns({x: np.asarray(y)[None] for x, y in result.items()}).items():
            if name not in results:
                results[name] = np.full(count, np.nan)
            results[name][row] = value[0]
    if task.start == 0 and not results:
        raise errors[0]
    return dict(sorted(results.items()))


def _columns(results: Columns) -> Columns:
    """A column for each element of each result."""
    named = [
        ("_".join([name, *map(str, index)]), values[:, *index].astype(float, copy=False))
        for name, values in sorted(results.items())
        for index in np.ndindex(values.shape[1:])
    ]
    if len(columns := dict(named)) < len(named):
        raise ValueError("run returns an array `x` and a result named like its elements, `x_0`")
    return columns


def compute(task: Task) -> Chunk:
    with float64():
        columns = _traced(task) if task.experiment.identity else _on_host(task)
    with ThreadPoolExecutor() as pool:  # sorting frees the GIL, and the other cores are idle
        summaries = dict(zip(columns, pool.map(Summary.of, columns.values()), strict=True))
    return Chunk(task.start, task.stop, summaries, columns if task.keep else None)
