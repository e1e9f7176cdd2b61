"""Sorting components, without the call for each comparison that XLA's own sort makes."""

import functools

import jax.numpy as jnp
from jax import Array

_PAIRWISE_UP_TO = 8


def _inverse(ranks: Array) -> Array:
    return jnp.zeros_like(ranks).at[ranks].set(jnp.arange(len(ranks)), mode="promise_in_bounds")


def merged_order(ascending: Array, others: Array) -> Array:
    """The order that sorts the two joined, at far less cost than a sort if `others` are few."""
    index = jnp.arange(len(others))
    before = (others[:, None] < others[None]) | (
        (others[:, None] == others[None]) & (index[:, None] < index[None])
    )
    places = jnp.searchsorted(ascending, others)
    passed = jnp.cumsum(jnp.zeros(len(ascending), int).at[places].add(1, mode="drop"))
    return _inverse(jnp.concatenate([jnp.arange(len(ascending)) + passed, places + before.sum(0)]))


def sort_order(*keys: Array) -> Array:
    """The stable order that sorts by the first key, then by the second, and so on."""
    k = len(keys[0])
    if k > _PAIRWISE_UP_TO and len(keys) == 1 and keys[0].dtype == bool:
        later = jnp.cumsum(keys[0])
        return _inverse(jnp.where(keys[0], k - later[-1] + later - 1, jnp.arange(k) - later))
    if k > _PAIRWISE_UP_TO:
        return jnp.lexsort(keys[::-1])
    # XLA sorts each member of a batch through a call per comparison; counting is far cheaper.
    index = jnp.arange(k)
    before = index[:, None] < index[None]
    for key in reversed(keys):
        before = (key[:, None] < key[None]) | (~(key[:, None] > key[None]) & before)
    rank = functools.reduce(jnp.add, before.astype(int))
    order: Array = functools.reduce(jnp.add, [i * (rank[i] == index) for i in range(k)])
    return order
