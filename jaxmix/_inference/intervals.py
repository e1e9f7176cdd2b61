"""From the replicates of one array to its interval. Replicates lie on the first axis."""

from statistics import NormalDist
from typing import Any, NamedTuple

import jax.scipy.special
import numpy as np
import scipy

from jaxmix.numerics.precision import namespace

# A weight whose interval starts below this share of its top may belong to no real component.
_VANISHING = 0.03
_COMPARED = 100  # replicates enough to recognise a weight among the values of a statistic


class Interval(NamedTuple):
    low: Any
    high: Any


class Replicates(NamedTuple):
    """`lows` and `highs` differ from `values` where a replicate failed or lost a component."""

    estimate: Any
    values: Any
    lows: Any
    highs: Any


def _special(*arrays: Any) -> Any:
    return scipy.special if namespace(*arrays) is np else jax.scipy.special


def _replicates_last(values: Any) -> Any:
    """A copy with the replicates adjacent in memory, where NumPy sorts and sums them fastest."""
    moved = namespace(values).moveaxis(values, 0, -1)
    return moved.ravel().reshape(moved.shape)


def _ranked(values: Any) -> Any:
    """Sorted along a last axis. NaN comes first, as -∞."""
    xp = namespace(values)
    moved = _replicates_last(values)
    return xp.sort(xp.where(xp.isnan(moved), -np.inf, moved))


def _at_rank(ranked: Any, rank: Any) -> Any:
    """Interpolate between order statistics, counted from 0."""
    xp = namespace(ranked, rank)
    rank = xp.broadcast_to(xp.clip(rank, 0, ranked.shape[-1] - 1), ranked.shape[:-1])
    below, above = (
        xp.take_along_axis(ranked, side(rank).astype(int)[..., None], -1)[..., 0]
        for side in (xp.floor, xp.ceil)
    )
    finite = xp.isfinite(below) & xp.isfinite(above)
    return xp.where(
        finite, below + rank % 1 * (xp.where(finite, above, 0) - xp.where(finite, below, 0)), below
    )


def _between_ranks(replicates: Replicates, from_bottom: Any, from_top: Any) -> Interval:
    low = _at_rank(_ranked(replicates.lows), from_bottom)
    return Interval(low, 0 - _at_rank(_ranked(-replicates.highs), from_top))


def percentile(replicates: Replicates, tail: float) -> Interval:
    rank = tail * (len(replicates.values) - 1)
    return _between_ranks(replicates, rank, rank)


def basic(replicates: Replicates, tail: float) -> Interval:
    low, high = percentile(replicates, tail)
    return Interval(2 * replicates.estimate - high, 2 * replicates.estimate - low)


def _corrected_tails(replicates: Replicates, tail: float, acceleration: Any) -> tuple[Any, Any]:
    """Efron's (1987) tail shares, which undo the median bias and skew of the replicates."""
    special, count = _special(replicates), len(replicates.values)
    estimate = replicates.estimate[None]
    below = (
        (replicates.values < estimate).sum(0) + count - (replicates.values > estimate).sum(0)
    ) / 2
    bias = special.ndtri(below.clip(0.5, count - 0.5) / count)

    def share(bias: Any, acceleration: Any) -> Any:
        z = bias + NormalDist().inv_cdf(tail)
        return special.ndtr(bias + z / (1 - acceleration * z).clip(1e-9))

    return share(bias, acceleration), share(-bias, -acceleration)


def bca(replicates: Replicates, tail: float, left_out: Any, counts: Any) -> Interval:
    """`left_out[i]` is the statistic without one of the `counts[i]` units of row i."""
    xp = namespace(replicates, left_out)
    counts = xp.expand_dims(counts, tuple(range(counts.ndim, left_out.ndim)))
    counts = xp.where(xp.isfinite(left_out), counts, 0.0)
    moved = xp.where(counts > 0, left_out - replicates.estimate[None], 0.0)
    influence = (counts * moved).sum(0)[None] / (counts.sum(0)[None] + 1e-300) - moved
    acceleration = (counts * influence**3).sum(0) / (
        6 * (counts * influence**2).sum(0) ** 1.5 + 1e-300
    )
    last = len(replicates.values) - 1
    return _between_ranks(
        replicates, *(last * x for x in _corrected_tails(replicates, tail, acceleration))
    )


def envelope(
    replicates: Replicates, tail: float, *held: Any, likelihoods: Any, weights: Any
) -> Interval:
    """The least interval that holds the percentile and bias-corrected ones, and every replicate
    that a likelihood-ratio test on the data does not reject.

    Args:
        replicates: those of one array.
        tail: the chance of missing on each side.
        held: values that the interval must hold, whatever the replicates say.
        likelihoods: how far each replicate's log-likelihood on the data is below the best one.
        weights: each replicate's weights.
    """
    xp, count = namespace(replicates, likelihoods), len(replicates.values)
    # A new replicate falls below the one of rank r with chance (r + 1)/(count + 1).
    ranks = (
        xp.minimum(x, tail) * (count + 1) - 1
        for x in _corrected_tails(replicates, tail, xp.zeros(()))
    )
    low, high = _between_ranks(replicates, *ranks)

    own_axes = tuple(range(likelihoods.ndim, replicates.values.ndim))
    likely = xp.expand_dims(2 * likelihoods < NormalDist().inv_cdf(tail) ** 2, own_axes)
    low = xp.fmin(low, xp.where(likely, replicates.lows, np.inf).min(0))
    high = xp.fmax(high, xp.where(likely, replicates.highs, -np.inf).max(0))
    for value in held:
        low, high = xp.fmin(low, value), xp.fmax(high, value)

    # If one component may not be there, its place may be to split any other. With three or more,
    # resamples never show that, since a split gains no likelihood; yet any weight may then be 0.
    least, most = percentile(Replicates(None, weights, weights, weights), tail)
    vanishing = xp.any(least < _VANISHING * most, -1) & (weights.shape[-1] > 2)
    is_weight = False
    for j in range(weights.shape[-1]):
        column = xp.expand_dims(weights[:_COMPARED, ..., j], own_axes)
        is_weight |= xp.all(replicates.values[:_COMPARED] == column, 0)
    absent = xp.any(most == 0, -1)  # nearly every replicate lost it, so the weights mean nothing
    to_zero, to_one = (
        xp.expand_dims(x[None], own_axes)[0] & is_weight for x in (vanishing | absent, absent)
    )
    return Interval(xp.where(to_zero, 0.0, low), xp.where(to_one, 1.0, high))


def standard_error(values: Any) -> Any:
    """The standard deviation of the replicates that gave an answer."""
    xp = namespace(values)
    values = _replicates_last(values)
    known = xp.isfinite(values)
    count = known.sum(-1)
    mean = xp.where(known, values, 0).sum(-1) / xp.maximum(count, 1)
    squares = (xp.where(known, values - mean[..., None], 0) ** 2).sum(-1)
    return xp.where(count > 1, xp.sqrt(squares / xp.maximum(count - 1, 1)), np.nan)
