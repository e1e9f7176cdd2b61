"""The overall chance of each face, smoothed so that new data can be scored."""

import jax.numpy as jnp
from jax import Array

_MOST_FOR_UNSEEN = 0.5  # rolls


def smoothed(totals: Array) -> Array:
    """The posterior mean of r under a symmetric Dirichlet prior that is fitted to the `totals`.

    That prior is all but flat where frequencies are skewed, so faces that were never seen get at
    least their share of the Good-Turing estimate.
    """
    n, rolls = len(totals), totals.sum()
    # The squared coefficient of variation of r, less the part that sampling adds.
    variation = n * (totals @ totals - rolls) / jnp.maximum(rolls * (rolls - 1), 1e-300) - 1
    noise = jnp.sqrt(2 * n) / rolls  # its standard error, for one fair die
    prior = 1 / jnp.maximum(variation, noise)
    unseen, once = totals == 0, (totals > 0) & (totals <= 1)
    turing = jnp.minimum((once.sum() + 1) / jnp.maximum(unseen.sum(), 1), _MOST_FOR_UNSEEN)
    counts = jnp.where(unseen, jnp.maximum(prior, turing), totals + prior)
    return counts / counts.sum()
