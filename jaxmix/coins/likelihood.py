"""The binomial chance of a cell."""

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import gammaln, xlog1py, xlogy

from jaxmix.coins.data import Histogram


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
