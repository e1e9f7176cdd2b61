"""Pearson's chi-square test of a mixture of coins, with sparse cells pooled."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.stats import chi2

from jaxmix._core.entry import entry
from jaxmix.coins.data import Histogram, unit_faults
from jaxmix.coins.mixture import Mixture
from jaxmix.coins.thinning import Tables, thinned

_OUTCOMES = 512
_BINS = 60
# Cochran's rule: expect five coins in a bin, though a table's two ends may hold fewer.
_IN_A_BIN, _IN_AN_END = 5.0, 1.5


def _pool(expected: Array, allowed: Array) -> Array:
    """Number at most `allowed` bins along one table, as evenly spaced as their counts permit."""
    after = expected.sum() - jnp.cumsum(expected)
    crowded = jnp.sum((jnp.cumsum(expected) >= _IN_AN_END) & (after >= _IN_AN_END))
    stride = jnp.ceil(crowded / jnp.maximum(allowed - 1, 1))

    def visit(
        state: tuple[Array, ...], cell: tuple[Array, Array]
    ) -> tuple[tuple[Array, ...], Array]:
        number, held, span = state[0], state[1] + cell[0], state[2] + 1
        full = jnp.where(number == 0, held >= _IN_AN_END, (held >= _IN_A_BIN) & (span >= stride))
        close = full & (cell[1] >= _IN_AN_END) & (number < allowed - 1)
        return (number + close, held * ~close, span * ~close), number

    start: tuple[Array, ...] = (jnp.zeros((), int), jnp.zeros(()), jnp.zeros(()))
    return jax.lax.scan(visit, start, (expected, after))[1]


class Binned(NamedTuple):
    """The data in bins. Thinning only makes the test more cautious."""

    tables: Tables
    bins: Array
    freedom: Array
    imagined: Array
    """Coins added to each bin's observed and expected count alike."""

    @classmethod
    def of(cls, data: Histogram, weights: Array, biases: Array) -> "Binned":
        """Pool by the counts that a fitted mixture expects; pooling by those seen inflates X²."""
        tables = thinned(data, _OUTCOMES)
        coins = tables.coins[:, 0]
        claim = (coins > 0) * jnp.sqrt(jnp.minimum(tables.tosses[:, 0], coins))
        allowed = 2 + jnp.floor((_BINS - 2 * jnp.sum(coins > 0)) * claim / claim.sum())
        expected = tables.coins * (tables.chances(biases) @ weights)
        within = jax.vmap(_pool)(expected, allowed)
        # One bin would say nothing, though a thousand coins with no heads say a lot. Such a table
        # gets two, its commonest outcome and the rest, and imagined coins keep the test cautious.
        lone = (within[:, -1:] == 0) & (tables.coins > 0)
        rest = jnp.arange(expected.shape[1])[None] != jnp.argmax(expected, 1, keepdims=True)
        within = jnp.where(lone, rest, within)
        sizes = (coins > 0) * (within.max(1) + 1)
        bins = within + (jnp.cumsum(sizes) - sizes)[:, None]
        imagined = jnp.zeros(_BINS).at[bins].max(_IN_AN_END * lone)
        return cls(tables, bins.ravel(), jnp.sum(jnp.maximum(sizes - 1, 0)).astype(float), imagined)

    @property
    def observed(self) -> Array:
        return jax.ops.segment_sum(self.tables.counts.ravel(), self.bins, _BINS) + self.imagined

    def expected(self, biases: Array) -> Array:
        """The counts if every coin had one bias, as bins by biases."""
        counts = self.tables.coins[..., None] * self.tables.chances(biases)
        real = jax.ops.segment_sum(counts.reshape(-1, len(biases)), self.bins, _BINS)
        return real + self.imagined[:, None]


def statistic(observed: Array, expected: Array) -> Array:
    """X² = Σ (O - E)²/E. As Σ O²/E - Σ O, it also counts what is expected beyond the tables."""
    return jnp.sum(jnp.where(observed > 0, observed * (observed - expected) / expected, 0.0))


@entry(faults=unit_faults)
def goodness_of_fit(data: Histogram, mixture: Mixture) -> Array:
    """Pearson's p-value for k spikes fitted to these data; NaN with no degree of freedom left."""
    binned = Binned.of(data, mixture.weights, mixture.biases)
    misfit = statistic(binned.observed, binned.expected(mixture.biases) @ mixture.weights)
    freedom = binned.freedom - (2 * jnp.sum(mixture.weights > 0) - 1)
    return jnp.where(freedom > 0, chi2.sf(misfit.clip(0, 1e300), freedom.clip(1)), jnp.nan)
