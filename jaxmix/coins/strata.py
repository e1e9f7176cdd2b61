"""Does a coin's number of tosses depend on its bias? A fit of k coins assumes not."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import rel_entr
from jax.scipy.stats import chi2

from jaxmix._core.entry import entry
from jaxmix.coins.data import Histogram, aperture_runs, unit_faults

_MOST_STRATA = 8
_COINS_EACH = 25
_REWEIGHINGS = 4


def _numbers(data: Histogram) -> Array:
    """Each row's stratum: runs of apertures that hold about equal numbers of tossed coins."""
    counts = data.counts * (data.tosses > 0)
    starts, coins = aperture_runs(data.tosses, counts)
    middle = jnp.cumsum(jnp.where(starts, coins, 0.0)) - coins / 2
    n_strata = jnp.floor(counts.sum() / _COINS_EACH).clip(2, _MOST_STRATA)
    return jnp.minimum(n_strata * middle / counts.sum(), n_strata - 1).astype(int)


def _precisions(rates: Array, tosses: Array, counts: Array) -> Array:
    """1 / Var(rate) = 1 / (σ² + (μ(1-μ) - σ²)/n), for biases of mean μ and variance σ².

    Both are found with the last precisions as weights; unweighted, short records would drown them.
    """

    def reweigh(_: int, precisions: Array) -> Array:
        shares = precisions / (counts @ precisions)
        mean = (counts * shares) @ rates
        most = mean * (1 - mean)
        excess = (rates - mean) ** 2 / jnp.maximum(1 - shares, 1e-12) - most / tosses
        room = jnp.maximum((counts * shares) @ (1 - 1 / tosses), 1e-300)
        between = ((counts * shares) @ excess / room).clip(0, most)
        return jnp.divide(1, between + (most - between) / tosses + 1e-100)

    found: Array = jax.lax.fori_loop(0, _REWEIGHINGS, reweigh, jnp.ones_like(rates))
    return found


@entry(faults=unit_faults)
def aperture_test(data: Histogram) -> Array:
    """The p-value for equal mean biases in the strata of tosses; 1 where all coins have as many.

    Each coin's rate is weighted by its precision. The statistic is the binomial deviance, which
    holds its level where a stratum expects few heads or tails.
    """
    counts, tosses = data.counts * (data.tosses > 0), jnp.maximum(data.tosses, 1)
    rates = data.heads / tosses
    weights, stratum = counts * _precisions(rates, tosses, counts), _numbers(data)
    total, heads = (
        jax.ops.segment_sum(x, stratum, _MOST_STRATA) for x in (weights, weights * rates)
    )
    own, mean = (heads / total).clip(0, 1), heads.sum() / total.sum()
    divergence = rel_entr(own, mean) + rel_entr(1 - own, 1 - mean)
    most, freedom = mean * (1 - mean), jnp.sum(total > 0) - 1
    statistic = 2 * most * jnp.sum(jnp.where(total > 0, total * divergence, 0.0)).clip(0)
    return jnp.where((freedom > 0) & (most > 0), chi2.sf(statistic, jnp.maximum(freedom, 1)), 1.0)
