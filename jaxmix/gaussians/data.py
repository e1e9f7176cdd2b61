"""Gaussian data: points, each standing for a number of units."""

from collections.abc import Iterator
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmix._core.data import Data
from jaxmix._core.entry import entry
from jaxmix._core.faults import Fault, check_size, raise_first
from jaxmix._core.padding import with_room
from jaxmix._core.records import array, static
from jaxmix._core.sizing import bucket
from jaxmix.numerics.binomial import uniform
from jaxmix.numerics.multinomial import resample_counts
from jaxmix.numerics.precision import as_float, is_concrete, namespace

MAX_DIMENSION = 100
MAX_K = 2


class Points(Data):
    """`counts[..., i]` units were seen at `x[..., i, :]`."""

    x: Array = array(2, rows=True)
    room: int | None = static()
    """The rows that a new sample of as many units needs, if that is known."""

    @property
    def dimension(self) -> int:
        return self.x.shape[-1]

    @property
    def max_k(self) -> Any:
        """k means and one covariance need d + k units. No fit goes past two components."""
        units = namespace(self).maximum(self.m, (self.counts > 0).sum(-1))
        return (units - self.dimension).clip(0, MAX_K).astype(int)

    def faults(self) -> Iterator[Fault]:
        # A row's sum is finite only if all of it is, and needs no second array as large as x.
        sums = namespace(self.x).einsum("...j->...", self.x)
        yield Fault("x", "must be finite", ~namespace(sums).isfinite(sums), sums)
        yield from super().faults()

    @entry(returns="data")
    def resample(self, key: Any) -> Self:
        """Draw m units with replacement: the same rows with new counts."""
        single = jnp.all((self.counts == 0) | (self.counts == 1))
        counts = jax.lax.cond(single, _resample_rows, resample_counts, key, self.counts)
        return self.replace(counts=counts)

    def padded(self, *, batched: bool) -> Self:
        # Only sampling reads `room`; without it, one compilation serves many single data sets.
        return self.padded_to(bucket(self.n_rows)).replace(room=self.room if batched else None)

    def trimmed(self, like: Self) -> Self:
        return super().trimmed(like).replace(room=like.room)


def _resample_rows(key: Array, counts: Array) -> Array:
    """With one unit a row, picking rows is many times cheaper than a binomial for each."""
    place, m = jnp.arange(len(counts)), jnp.sum(counts)
    picks = (uniform(jax.random.bits(key, dtype=jnp.uint64), place) * m).astype(jnp.int32)
    rows = jnp.nonzero(counts, size=len(counts))[0].astype(jnp.int32)[picks]
    return jnp.zeros_like(counts).at[rows].add(place < m, mode="promise_in_bounds")


def points(x: Any, counts: Any = None, *, max_units: int | None = None) -> Points:
    """Collect points, or bins with their counts.

    Args:
        x: shape (m,) for numbers on a line, or (..., m, d), whose leading axes are a batch.
        counts: the units at each row, shape (..., m); one each by default.
        max_units: a bound on the sum of `counts`. Only `sample_like` needs it, and only for
            counts that are traced.

    >>> points([1.5, 2.5, 3.5], counts=[4, 10, 6]).m
    np.float64(20.0)
    """
    x = as_float(x, "x", copy=False)
    x = x[:, None] if x.ndim == 1 else x
    if x.ndim == 0 or 0 in x.shape[-2:]:
        raise ValueError(f"x must have shape (m,) or (..., m, d) and not be empty, not {x.shape}")
    check_size("the dimension of x, its last axis,", x.shape[-1], most=MAX_DIMENSION)
    counts = np.ones(x.shape[:-1]) if counts is None else as_float(counts, "counts")
    if counts.shape[-1:] != x.shape[-2:-1]:
        raise ValueError(
            f"counts must have one entry for each row of x, but has shape {counts.shape} "
            f"where x has {x.shape}"
        )
    try:
        batch = np.broadcast_shapes(x.shape[:-2], counts.shape[:-1])
    except ValueError:
        raise ValueError(
            f"the batch axes do not match: x has {x.shape[:-2]}, counts has {counts.shape[:-1]}"
        ) from None

    x = with_room(x, -2, bucket(x.shape[-2]))  # our own copy, in place of one for each call
    x, counts = (
        field
        if field.shape[:-rank] == batch
        else namespace(field).broadcast_to(field, batch + field.shape[-rank:])
        for field, rank in [(x, 2), (counts, 1)]
    )
    data = Points(counts, x, None)
    if is_concrete(data):
        raise_first(data.faults())
    if max_units is not None:
        return data.replace(room=bucket(check_size("max_units", max_units)))
    if is_concrete(counts) and np.isfinite(units := np.max(data.m, initial=1)):
        return data.replace(room=bucket(round(units)))
    return data
