"""Exact binomial draws from a counter-based generator, one for each lane."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmix.numerics.elementary import log, log1p, stirling_error

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_INVERSION_BELOW = 10  # the mean from which transformed rejection is valid
_INVERSION_STRIDE = 8


def _mix(z: Array) -> Array:
    """The output function of SplitMix64 (Steele, Lea and Flood, 2014)."""
    z = (z ^ (z >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> 27)) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> 31)


def substream(seed: Array, counter: Array | int) -> Array:
    """The 64 random bits at position `counter` of the stream `seed`, fit to seed another."""
    return _mix(seed + (jnp.asarray(counter).astype(jnp.uint64) + np.uint64(1)) * _GOLDEN)


def uniform(seed: Array, counter: Array | int) -> Array:
    """A number strictly between 0 and 1."""
    one_to_two = (substream(seed, counter) >> 12) | np.uint64(0x3FF0000000000000)
    return jax.lax.bitcast_convert_type(one_to_two, jnp.float64) - (1 - 2.0**-53)


def _by_inversion(seed: Array, n: Array, p: Array, wanted: Array) -> Array:
    """Count the terms of the distribution function that lie below one uniform number."""
    odds = p / (1 - p)

    def stride(state: tuple[Array, Array, Array, Array]) -> tuple[Array, Array, Array, Array]:
        at, left, term, x = state
        for _ in range(_INVERSION_STRIDE):
            left, at = left - term, at + 1
            term = term * (odds * (n + 1 - at)) * (1 / at)
            x = x + ((left > 0) & (term > 0))
        return at, left, term, x

    def unfinished(state: tuple[Array, Array, Array, Array]) -> Array:
        return jnp.any(state[3] == state[0])

    left = jnp.where(wanted, uniform(seed, 0), 0.0)
    start = (jnp.zeros(()), left, jnp.exp(n * jnp.log1p(-p)), jnp.zeros_like(left))
    return jax.lax.while_loop(unfinished, stride, start)[3]


def _by_rejection(seed: Array, n: Array, p: Array, wanted: Array) -> Array:
    """Transformed rejection, algorithm BTRS of Hörmann (1993), for p ≤ ½ and np ≥ 10."""
    spread = jnp.sqrt(n * p * (1 - p))
    b = 1.15 + 2.53 * spread
    a = -0.0873 + 0.0248 * b + 0.01 * p
    alpha = (2.83 + 5.1 / b) * spread
    mode = jnp.floor((n + 1) * p)

    def log_mass(x: Array) -> Array:
        """log P(x) up to a constant, as Loader (2000) arranges it so that n = 10^12 stays exact."""
        return -_log_factorial_excess(x + 1, n * p) - _log_factorial_excess(n - x + 1, n * (1 - p))

    peak = log_mass(mode)

    def attempt(state: tuple[Array, Array]) -> tuple[Array, Array]:
        number, drawn = state
        u, v = uniform(seed, 2 * number + 1) - 0.5, uniform(seed, 2 * number + 2)
        edge = 1 / (0.5 - jnp.abs(u))
        x = jnp.floor((2 * a * edge + b) * u + n * p + 0.5)
        below = log(v * alpha / (a * edge * edge + b)) <= log_mass(x) - peak
        return number + 1, jnp.where((drawn < 0) & (x >= 0) & (x <= n) & below, x, drawn)

    start = (jnp.zeros((), int), jnp.where(wanted, -1.0, 0.0))
    return jax.lax.while_loop(lambda state: jnp.any(state[1] < 0), attempt, start)[1]


def _log_factorial_excess(y: Array, mean: Array) -> Array:
    """log (y-1)! - (y - ½) log mean + mean - ½ log 2π, which is small when y is near the mean."""
    return (y - 0.5) * log1p((y - mean) * (1 / mean)) - (y - mean) + stirling_error(y)


def binomial(seed: Array, n: Array, p: Array) -> Array:
    """Draw Binomial(n, p), as floats. Each draw depends on its own `seed`, n and p alone."""
    seed, n, p = jnp.broadcast_arrays(seed, n, p)
    rare = jnp.minimum(p, 1 - p)
    mean = n * rare
    x = jnp.where(mean >= 0, 0.0, jnp.nan)
    for method, wanted in [
        (_by_inversion, (mean > 0) & (mean < _INVERSION_BELOW)),
        (_by_rejection, (mean >= _INVERSION_BELOW) & (mean < jnp.inf)),
    ]:
        x = x + jax.lax.cond(
            jnp.any(wanted), method, lambda *_: jnp.zeros(mean.shape), seed, n, rare, wanted
        )
    return jnp.where(p > 0.5, n - x, x)
