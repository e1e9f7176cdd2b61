"""Any apertures as a few complete tables, each with one aperture.

Coins are classed by their tosses, in even ratios. Each then keeps, in expectation, a random subset
of as many tosses as the shortest record of its class. Equal apertures come through unchanged.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix.coins.data import Histogram
from jaxmix.coins.likelihood import log_binomial, log_choose

_CLASSES = 8


class Tables(NamedTuple):
    """Classes by outcomes. A class that is empty has no coins."""

    heads: Array
    tosses: Array
    counts: Array

    @property
    def coins(self) -> Array:
        return self.counts.sum(1, keepdims=True)

    def chances(self, biases: Array) -> Array:
        """The chance of each outcome, with the biases on a last axis."""
        possible = self.heads <= self.tosses
        logs = log_binomial(jnp.where(possible, self.heads, 0), self.tosses, biases)
        return jnp.where(possible[..., None], jnp.exp(logs), 0.0)


def thinned(data: Histogram, width: int) -> Tables:
    """Tables of up to `width` outcomes. Long records are cut until their likely outcomes fit."""
    width = int(min(width, data.most_outcomes))
    heads, tosses = data.heads, data.tosses
    seen = (data.counts > 0) & (tosses > 0)
    shortest, longest = (
        jnp.min(jnp.where(seen, tosses, jnp.inf)),
        jnp.max(jnp.where(seen, tosses, 1)),
    )
    classes = (_CLASSES * jnp.log(tosses / shortest) / jnp.log((longest + 0.5) / shortest)).astype(
        int
    )
    member = seen[None] & (classes[None] == jnp.arange(_CLASSES)[:, None])

    def least(values: Array) -> Array:
        return jnp.min(jnp.where(member, values[None], values.max()), axis=1)

    # Half the width holds the range of the rates, and a quarter on each side five deviations.
    low, high = least(heads / tosses.clip(1)), -least(-heads / tosses.clip(1))
    variance = jnp.minimum(jnp.minimum(high, 1 - low), 0.25)
    fitting = jnp.minimum(width / 2 / jnp.abs(high - low), width**2 / 400 / jnp.abs(variance))
    kept = jnp.minimum(least(tosses), jnp.maximum(jnp.floor(fitting), width - 1))
    first = jnp.round(kept * (low + high) / 2 - width / 2).clip(0, jnp.maximum(kept + 1 - width, 0))
    outcomes = first[:, None] + jnp.arange(width)[None]

    own = classes.clip(0, _CLASSES - 1)
    h, n, size, j = heads[:, None], tosses[:, None], kept[own, None], outcomes[own]
    possible = seen[:, None] & (j <= jnp.minimum(h, size)) & (size - j <= n - h)
    hypergeometric = jnp.exp(log_choose(j, h) + log_choose(size - j, n - h) - log_choose(size, n))
    shared_out = jnp.where(possible, data.counts[:, None] * hypergeometric, 0.0)
    return Tables(outcomes, kept[:, None], jax.ops.segment_sum(shared_out, own, _CLASSES))
