"""The binomial chance of a cell."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import gammaln, xlog1py, xlogy

from jaxmix.coins.data import Histogram, aperture_runs
from jaxmix.numerics.elementary import log


def log_choose(heads: Array, tosses: Array) -> Array:
    return gammaln(tosses + 1) - gammaln(heads + 1) - gammaln(tosses - heads + 1)


def log_binomial(heads: Array, tosses: Array, biases: Array) -> Array:
    """log P(heads | tosses, bias), with the biases on a new last axis."""
    heads, tosses = (x[..., None] for x in jnp.broadcast_arrays(heads, tosses))
    biases = jnp.expand_dims(biases, range(heads.ndim - 1))
    return log_choose(heads, tosses) + xlogy(heads, biases) + xlog1py(tosses - heads, -biases)


def log_coefficients(data: Histogram) -> Array:
    """The part of the log-likelihood that no mixture changes."""
    return data.counts @ log_choose(data.heads, data.tosses)


def saturated(data: Histogram) -> Array:
    """The log-likelihood of the observed shares, less what noise adds in a long table."""

    def entropy(counts: Array) -> Array:
        return jnp.sum(counts * log(jnp.maximum(counts, 1e-300)))

    def unequal() -> Array:
        starts, coins = aperture_runs(data.tosses, data.counts)
        freedom = jnp.sum(data.counts > 0) - jnp.sum(starts & (coins > 0))
        return entropy(jnp.where(starts, coins, 0.0)) + jnp.maximum(freedom - data.aperture, 0) / 2

    equal = jnp.all(data.tosses == data.tosses[0])
    return entropy(data.counts) - jax.lax.cond(equal, lambda: entropy(data.m), unequal)  # type: ignore[no-any-return]
