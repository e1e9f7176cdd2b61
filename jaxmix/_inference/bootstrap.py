"""Confidence intervals by resampling."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix._core.entry import check_data
from jaxmix._core.faults import check_choice, check_level, check_size, raise_first
from jaxmix._core.records import Record
from jaxmix._core.results import Fit
from jaxmix._core.sizing import n_bytes
from jaxmix._inference import intervals
from jaxmix._inference.intervals import Interval, Replicates
from jaxmix._inference.replicates import (
    MAX_REPLICATES,
    Estimator,
    Numbers,
    Statistic,
    evaluate,
    fitted,
    replicate,
    summary,
)
from jaxmix._inference.spares import extremes, within_limits
from jaxmix.numerics.precision import float64, namespace

MAX_JACKKNIFE = 100_000

# By default, the most resamples among these that read at most this many bytes of data.
_RESAMPLES = (9999, 1999, 999, 499, 199, 99)
_DATA_BUDGET = 2**28


class Bootstrap(NamedTuple):
    """Each field but `status` has the shape of the statistic, or is a mixture."""

    estimate: Any
    confidence_interval: Interval
    standard_error: Any
    bootstrap_distribution: Any
    """The replicates, on a new first axis."""
    status: Array
    """How each replicate's fit ended."""


class _Replicate(NamedTuple):
    values: Any
    status: Array
    extremes: tuple[Any, Any] | None
    weights: Array
    log_likelihood: Array | None
    """Of the data themselves, not of the resample."""


class _Original(Record):
    estimate: Any
    data: Any


def _report(fit: Fit[Any], original: _Original, statistic: Statistic | None) -> _Replicate:
    estimate, data = original.estimate, original.data
    aligned = summary(fit.mixture, estimate, None)
    return _Replicate(
        summary(aligned, None, statistic),
        fit.status,
        statistic and extremes(aligned, statistic),
        aligned.weights,
        None if data is None else aligned.log_likelihood(data),
    )


def _resample(
    key: Array, data: Any, estimate: Any, parametric: bool, scored: bool
) -> tuple[Any, Any]:
    drawn = estimate.sample_like(key, data) if parametric else data.resample(key)
    return drawn, _Original(estimate, data if scored else None)


def _leave_out(_: Array, data: Any, estimate: Any, rows: Numbers) -> tuple[Any, Any]:
    row = jnp.arange(1, data.n_rows + 1) == rows.number
    return data.replace(counts=jnp.maximum(data.counts - row, 0.0)), estimate


def _values(fit: Fit[Any], estimate: Any, statistic: Statistic | None) -> Any:
    return summary(fit.mixture, estimate, statistic)


def default_resamples(data: Any) -> int:
    size = sum(map(n_bytes, jax.tree.leaves(data)))
    return next((n for n in _RESAMPLES if n * size <= _DATA_BUDGET), _RESAMPLES[-1])


def bootstrap(
    key: Any,
    data: Any,
    estimator: Estimator,
    statistic: Statistic | None = None,
    *,
    n_resamples: int | None = None,
    confidence_level: float = 0.95,
    method: str = "envelope",
    parametric: bool = False,
    vectorized: bool = True,
    batch: int | None = None,
    progress: bool = False,
) -> Bootstrap:
    """Refit `estimator` to resampled data, for intervals and standard errors.

    Args:
        key: a JAX key or an integer seed.
        data: a data set of any family, or a batch of them.
        estimator: maps a data set to a `Fit` or a mixture.
        statistic: maps a mixture, aligned to the estimate, to any pytree; by default, to itself.
        n_resamples: by default 9,999, or fewer where the data are large.
        confidence_level: the chance that an interval is meant to cover.
        method: `"envelope"`, which widens the percentile interval where that is known to fall
            short; or `"percentile"`, `"basic"` or `"bca"`, as in SciPy.
        parametric: draw from the fitted mixture instead of resampling units.
        vectorized: False runs an estimator that JAX cannot trace, on the same resamples.
        batch: replicates held at once; by default, as many as suit the device.
        progress: whether to show a bar on standard error.
    """
    check_data(data)
    check_choice("method", method, ["envelope", "percentile", "basic", "bca"])
    check_level("confidence_level", confidence_level)
    count = default_resamples(data) if n_resamples is None else n_resamples
    count = check_size("n_resamples", count, least=2, most=MAX_REPLICATES)
    if method == "bca":
        check_size('the number of rows that method="bca" refits', data.n_rows, most=MAX_JACKKNIFE)
    with float64() as traced:
        padded = data if traced else data.padded(batched=True)
        if not traced:
            raise_first(data.faults())
        fit = fitted(estimator, data, padded, vectorized=vectorized)
        if statistic is None and fit.unidentified:
            raise ValueError(fit.unidentified)
        estimate = evaluate(summary, mixture=fit.mixture, reference=None, statistic=statistic)

        given = {"data": padded, "estimate": fit.mixture}
        trim = None if vectorized else lambda drawn: drawn.trimmed(data)
        run = functools.partial(
            replicate, key, estimator=estimator, trim=trim, batch=batch, progress=progress
        )
        found: _Replicate = run(
            draw=functools.partial(_resample, parametric=parametric, scored=method == "envelope"),
            given=given,
            report=functools.partial(_report, statistic=statistic),
            count=count,
        )

        xp, tail = namespace(found), (1 - confidence_level) / 2
        lows, highs = found.extremes or extremes(found.values, None)
        columns = [estimate, found.values, lows, highs]
        rule: Any = intervals.basic if method == "basic" else intervals.percentile
        if method == "envelope":
            scores = xp.nan_to_num(found.log_likelihood, nan=-1e300, neginf=-1e300)
            shortfall = xp.maximum(scores.max(0), fit.log_likelihood)[None] - scores
            rule = functools.partial(
                intervals.envelope, likelihoods=shortfall, weights=found.weights
            )
        elif method == "bca":
            rows = Numbers.span(0, data.n_rows, len(data.batch_shape))
            report = functools.partial(_values, statistic=statistic)
            left_out = run(draw=_leave_out, given=given | {"rows": rows}, report=report, count=1)
            columns.append(jax.tree.map(lambda x: x[0], left_out))
            rule = functools.partial(intervals.bca, counts=xp.moveaxis(data.counts, -1, 0))

        ends = [
            rule(Replicates(*leaves[:4]), tail, *leaves[4:])
            for leaves in zip(*map(jax.tree.leaves, columns), strict=True)
        ]
        tree = jax.tree.structure(estimate)
        low, high = (
            within_limits(jax.tree.unflatten(tree, side)) for side in zip(*ends, strict=True)
        )
        error = jax.tree.map(intervals.standard_error, found.values)
        return Bootstrap(estimate, Interval(low, high), error, found.values, found.status)
