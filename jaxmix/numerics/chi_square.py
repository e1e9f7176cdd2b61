"""The chi-square distribution, for degrees of freedom that are known only under a trace."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtri
from jax.scipy.stats import chi2


def rough_quantile(level: Array | float, freedom: Array) -> Array:
    """Wilson and Hilferty's cube: within a few percent in the upper tail, and cheap."""
    variance = 2 / (9 * freedom)
    return freedom * jnp.maximum(1 - variance + ndtri(level) * jnp.sqrt(variance), 0.01) ** 3


def quantile(level: Array | float, freedom: Array) -> Array:
    """Exact to rounding, by Newton's method on the logarithm."""

    def step(_: Array, x: Array) -> Array:
        return x * jnp.exp(
            ((level - chi2.cdf(x, freedom)) / (x * chi2.pdf(x, freedom))).clip(-1, 1)
        )

    found: Array = jax.lax.fori_loop(0, 12, step, rough_quantile(level, freedom))
    return found
