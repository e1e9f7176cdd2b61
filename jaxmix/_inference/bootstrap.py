"""Confidence intervals by resampling."""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxmix._core.entry import check_data
from jaxmix._core.faults import check_choice, check_level, check_size, raise_first
from jaxmix._core.results import Fit
from jaxmix._core.sizing import n_bytes
from jaxmix._inference.intervals import Interval, percentile_interval, standard_error
from jaxmix._inference.replicates import (
    MAX_REPLICATES,
    Estimator,
    Statistic,
    as_fit,
    evaluate,
    on_host,
    replicate,
    summary,
)
from jaxmix.numerics.precision import float64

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


def _resample(key: Array, data: Any, estimate: Any) -> tuple[Any, Any]:
    return data.resample(key), estimate


def _sample_like(key: Array, data: Any, estimate: Any) -> tuple[Any, Any]:
    return estimate.sample_like(key, data), estimate


def _report(fit: Fit[Any], estimate: Any, statistic: Statistic | None) -> tuple[Any, Array]:
    return summary(fit.mixture, estimate, statistic), fit.status


def _estimate(data: Any, estimator: Estimator) -> Fit[Any]:
    return as_fit(estimator(data), data)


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
    method: str = "percentile",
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
        method: `"percentile"`.
        parametric: draw from the fitted mixture instead of resampling units.
        vectorized: False runs an estimator that JAX cannot trace, on the same resamples.
        batch: replicates held at once; by default, as many as suit the device.
        progress: whether to show a bar on standard error.
    """
    check_data(data)
    check_choice("method", method, ["percentile"])
    check_level("confidence_level", confidence_level)
    count = default_resamples(data) if n_resamples is None else n_resamples
    count = check_size("n_resamples", count, least=2, most=MAX_REPLICATES)
    with float64() as traced:
        padded = data if traced else data.padded(batched=True)
        if not traced:
            raise_first(data.faults())
        if vectorized:
            fit = evaluate(_estimate, data=padded, estimator=estimator)
        else:
            fit = evaluate(as_fit, result=on_host(estimator, data), data=padded)
        if statistic is None and fit.unidentified:
            raise ValueError(fit.unidentified)
        if not traced and not data.batch_shape and np.isnan(fit.log_likelihood):
            estimator(data)  # a direct call raises with the reason

        values, status = replicate(
            key,
            _sample_like if parametric else _resample,
            {"data": padded, "estimate": fit.mixture},
            estimator,
            functools.partial(_report, statistic=statistic),
            count=count,
            trim=None if vectorized else lambda drawn: drawn.trimmed(data),
            batch=batch,
            progress=progress,
        )
        estimate = evaluate(summary, mixture=fit.mixture, reference=None, statistic=statistic)
        interval = percentile_interval(values, confidence_level)
        return Bootstrap(estimate, interval, jax.tree.map(standard_error, values), values, status)
