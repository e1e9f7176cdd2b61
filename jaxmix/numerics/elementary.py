"""Elementary functions in place of XLA's slow ones: in float64 they make a C call per number."""

import math

import jax
import jax.numpy as jnp
from jax import Array

_MANTISSA_BITS = 52
_SQRT_HALF = 0x3FE6A09E667F3BCD


def log(x: Array) -> Array:
    """The logarithm of positive, finite x, to two units in the last place; NaN stays NaN."""
    return _log(x, None)


def log1p(x: Array) -> Array:
    """log(1 + x), as accurate where x is tiny."""
    return _log(1 + x, x)


def _log(x: Array, excess: Array | None) -> Array:
    bits = jax.lax.bitcast_convert_type(x, jnp.int64)
    exponent = (bits - _SQRT_HALF) >> _MANTISSA_BITS
    mantissa = jax.lax.bitcast_convert_type(bits - (exponent << _MANTISSA_BITS), jnp.float64)
    # log m = 2 artanh s, with |s| < 0.172.
    above = mantissa - 1 if excess is None else jnp.where(exponent == 0, excess, mantissa - 1)
    s = above / (mantissa + 1)
    square, series = s * s, 2 / 21
    for power in range(19, 1, -2):
        series = series * square + 2 / power  # type: ignore[assignment]
    return exponent.astype(jnp.int32) * math.log(2) + (2 * s + s * square * series) + 0 * x


def sin(x: Array) -> Array:
    """The sine for |x| ≤ π/2, to two units in the last place."""
    series = 0.0
    for power in range(21, 1, -2):
        series = (series + 1) * (x * x) * (-1 / (power * (power - 1)))  # type: ignore[assignment]
    return x + x * series


def stirling_error(n: Array) -> Array:
    """log n! - (n + ½) log n + n - ½ log 2π, for whole n ≥ 1."""
    r = 1 / (n * n)
    series = (1 / 12 - (1 / 360 - (1 / 1260 - (1 / 1680 - r / 1188) * r) * r) * r) / n
    for small in range(1, 16):  # the series is exact to rounding only from 16 on
        exact = math.lgamma(small + 1) - (small + 0.5) * math.log(small) + small
        series = jnp.where(n == small, exact - 0.5 * math.log(2 * math.pi), series)
    return series


def largest(x: Array, axis: int = 0) -> Array:
    """`x.max(axis)`, but blind to NaN. XLA's own float64 maximum takes 10 ns a number."""
    found: Array = jax.lax.reduce(x, -jnp.inf, lambda a, b: jax.lax.select(b > a, b, a), [axis])
    return found
