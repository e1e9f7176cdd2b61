"""Confidence intervals by resampling."""

import functools
from collections.abc import Callable
from statistics import NormalDist
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix._core.display import shown
from jaxmix._core.families import check_data
from jaxmix._core.faults import check_choice, check_level, check_size, raise_first
from jaxmix._core.records import Record
from jaxmix._core.results import Fit
from jaxmix._core.sizing import n_bytes
from jaxmix._inference import intervals, pages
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


@shown(pages.bootstrap)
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
    weights: Array | None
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
        None if data is None else aligned.weights,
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


def _least_range(mixture: Any, data: Any, statistic: Statistic | None, tail: float) -> list[Any]:
    """The range of the statistic over the estimate's neighbours."""
    near = mixture.neighbours(data, -NormalDist().inv_cdf(tail))
    values = jax.vmap(lambda x: summary(x, None, statistic))(near)
    return [jax.tree.map(lambda x, end=end: end(x, 0), values) for end in (jnp.min, jnp.max)]


def _envelope_rule(found: _Replicate, fit: Fit[Any]) -> Callable[..., Interval]:
    xp = namespace(found)
    scores = xp.nan_to_num(found.log_likelihood, nan=-1e300, neginf=-1e300)
    shortfall = xp.maximum(scores.max(0), fit.log_likelihood)[None] - scores
    return functools.partial(intervals.envelope, likelihoods=shortfall, weights=found.weights)


def _interval(
    rule: Callable[..., Interval], tail: float, centre: Any, found: _Replicate, *extra: Any
) -> Interval:
    """Apply `rule` to each array of the statistic, with that array's part of each `extra`."""
    columns = [centre, found.values, *(found.extremes or extremes(found.values, None)), *extra]
    rows = zip(*map(jax.tree.leaves, columns), strict=True)
    ends = zip(*(rule(Replicates(*row[:4]), tail, *row[4:]) for row in rows), strict=True)
    return Interval(
        *(within_limits(jax.tree.unflatten(jax.tree.structure(centre), x)) for x in ends)
    )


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
            raise_first([*data.faults(), *data.unit_faults()])
        fit = fitted(estimator, data, padded, vectorized=vectorized)
        if statistic is None and fit.unidentified:
            raise ValueError(fit.unidentified)
        trim = None if vectorized else lambda drawn: drawn.trimmed(data)
        run = functools.partial(replicate, key, trim=trim, batch=batch, progress=progress)

        def refit(estimator: Estimator, mixture: Any) -> tuple[Any, _Replicate]:
            draw = functools.partial(_resample, parametric=parametric, scored=method == "envelope")
            report = functools.partial(_report, statistic=statistic)
            found = run(draw, {"data": padded, "estimate": mixture}, estimator, report, count=count)
            if statistic is not None:
                mixture = evaluate(summary, mixture=mixture, reference=None, statistic=statistic)
            return mixture, found

        estimate, own = centre, found = refit(estimator, fit.mixture)
        tail, extra = (1 - confidence_level) / 2, []
        rule: Any = intervals.basic if method == "basic" else intervals.percentile
        if method == "envelope":
            if fit.unshrunk:
                free = fitted(fit.unshrunk, data, padded)
                centre, found = refit(fit.unshrunk, free.mixture.align(fit.mixture))
            rule = _envelope_rule(found, free if fit.unshrunk else fit)
            near = evaluate(
                _least_range, mixture=fit.mixture, data=padded, statistic=statistic, tail=tail
            )
            extra = [estimate, *near]
        elif method == "bca":
            rows = Numbers.span(0, data.n_rows, len(data.batch_shape))
            given = {"data": padded, "estimate": fit.mixture, "rows": rows}
            left_out = run(
                _leave_out,
                given,
                estimator,
                functools.partial(_values, statistic=statistic),
                count=1,
            )
            extra = [jax.tree.map(lambda x: x[0], left_out)]
            rule = functools.partial(
                intervals.bca, counts=namespace(data).moveaxis(data.counts, -1, 0)
            )

        interval = _interval(rule, tail, centre, found, *extra)
        error = jax.tree.map(intervals.standard_error, own.values)
        return Bootstrap(estimate, interval, error, own.values, own.status)
