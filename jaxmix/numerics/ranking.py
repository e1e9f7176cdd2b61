"""Sorting a handful of components."""

import functools

import jax.numpy as jnp
from jax import Array

_PAIRWISE_UP_TO = 8


def sort_order(*keys: Array) -> Array:
    """The stable order that sorts by the first key, then by the second, and so on."""
    k = len(keys[0])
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
