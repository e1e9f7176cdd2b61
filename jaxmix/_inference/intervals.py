"""From replicates to intervals."""

from typing import Any, NamedTuple

import jax

from jaxmix.numerics.precision import namespace


class Interval(NamedTuple):
    low: Any
    high: Any


def _lower_quantile(values: Any, level: float) -> Any:
    """SciPy's linear quantile along the first axis, with failed replicates below all others."""
    xp = namespace(values)
    # NumPy's sort is vectorised along the last axis, and much faster there than its `quantile`.
    ranked = xp.sort(xp.moveaxis(xp.where(xp.isnan(values), -xp.inf, values), 0, -1))
    position = level * (len(values) - 1)
    below, above = ranked[..., int(position)], ranked[..., int(position) + 1]
    finite = xp.isfinite(below)
    return xp.where(finite, below + position % 1 * (above - xp.where(finite, below, 0)), below)


def percentile_interval(values: Any, confidence_level: float) -> Interval:
    """The central range of the replicates. A failed one counts towards both tails."""
    tail = (1 - confidence_level) / 2
    return Interval(
        jax.tree.map(lambda x: _lower_quantile(x, tail), values),
        jax.tree.map(lambda x: 0 - _lower_quantile(-x, tail), values),
    )


def standard_error(values: Any) -> Any:
    """The standard deviation of the replicates that gave an answer."""
    xp = namespace(values)
    known = xp.isfinite(values)
    count = known.sum(0)
    mean = xp.where(known, values, 0).sum(0, keepdims=True) / xp.maximum(count, 1)[None]
    squares = (xp.where(known, values - mean, 0) ** 2).sum(0)
    return xp.where(count > 1, xp.sqrt(squares / xp.maximum(count - 1, 1)), xp.nan)
