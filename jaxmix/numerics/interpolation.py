"""Looking up sorted tables in one kernel. JAX's own search is a loop of many small calls."""

import jax.numpy as jnp
from jax import Array

from jaxmix.numerics.lanes import settle


def _at(table: Array, index: Array) -> Array:
    return table.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def interval(x: Array, knots: Array) -> Array:
    """The i for which knots[i] ≤ x < knots[i + 1]; past either end, the interval at that end."""
    found, span = jnp.zeros(x.shape, jnp.int32), len(knots) - 1
    while span > 1:
        half = span // 2
        found += half * (_at(knots, found + half) <= x)
        span -= half
    return found


def interpolate(x: Array, knots: Array, values: Array) -> Array:
    """`jnp.interp`: linear between ascending knots, and constant beyond them."""
    x, knots, values = settle((x, knots, values))
    i = settle(interval(x, knots))
    left, right, low, high = (_at(table, j) for table in (knots, values) for j in (i, i + 1))
    between = low + (high - low) * ((x - left) / (right - left))
    return jnp.where(x >= right, high, jnp.where(x <= left, low, between))
