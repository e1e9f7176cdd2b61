"""Exact multinomial draws as chains of conditional binomials, at a cost that ignores their size."""

import functools

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix.numerics.binomial import binomial, substream
from jaxmix.numerics.lanes import lanewise, n_lanes, tiled, widen

_CHAIN = 64  # rows in one chain; longer tables are drawn as groups, then within each group
_LANES = 256


def _chain(seed: Array, starts: Array, totals: Array, weights: Array) -> Array:
    """Share `totals[i]` among the rows from each row i where `starts` to the next such row."""

    def tail_share(later: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        weight, start = row
        tail = later + weight
        return jnp.where(start, 0.0, tail), jnp.where(tail == 0, 0.0, weight / tail)

    def draw(left: Array, row: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        number, total, share = row
        drawn = binomial(substream(seed, number), left + total, share)
        return left + total - drawn, drawn

    nothing = jnp.zeros(n_lanes((starts, weights)))
    shares = jax.lax.scan(tail_share, nothing, (weights, starts), reverse=True)[1]
    rows = (jnp.arange(len(weights)), jnp.where(starts, totals, 0.0), shares)
    return jax.lax.scan(draw, widen(nothing, n_lanes((seed, totals, shares))), rows)[1]


_chains = lanewise(functools.partial(tiled, _chain, width=_LANES))


def _seed(key: Array) -> Array:
    return jax.random.bits(key, dtype=jnp.uint64)


def multinomial_runs(key: Array, starts: Array, totals: Array, weights: Array) -> Array:
    """One draw for each run of rows. A run begins where `starts`, with the total given there."""
    return _chains(_seed(key), starts, totals, weights)


def _multinomial(seed: Array, total: Array, weights: Array, level: int) -> Array:
    def chain(group: Array, total: Array, weights: Array) -> Array:
        first = jnp.arange(len(weights)) == 0
        return _chains(substream(substream(seed, level), group), first, total[None], weights)

    # Streams are numbered by level and group, so that empty rows at the end change no draw.
    if len(weights) <= _CHAIN:
        return chain(jnp.zeros((), int), total, weights)
    groups = jnp.pad(weights, (0, -len(weights) % _CHAIN)).reshape(-1, _CHAIN)
    totals = _multinomial(seed, total, groups.sum(1), level + 1)
    return jax.vmap(chain)(jnp.arange(len(groups)), totals, groups).ravel()[: len(weights)]


def multinomial(key: Array, total: Array, weights: Array) -> Array:
    """Share `total` draws among rows with chances proportional to `weights`; counts as floats."""
    return _multinomial(_seed(key), jnp.asarray(total, float), weights, 0)


def resample_counts(key: Array, counts: Array) -> Array:
    """The counts of a bootstrap sample. A fractional total is rounded."""
    return multinomial(key, jnp.ceil(jnp.sum(counts) - 0.5).clip(1), counts)
