"""Minimum-cost matching of components."""

import itertools

import jax.numpy as jnp
import numpy as np
from jax import Array

_ENUMERATE_UP_TO = 4


def best_matching(cost: Array) -> Array:
    """The permutation p that minimises Σ_j cost[p[j], j], for a square `cost`."""
    k = len(cost)
    if k <= _ENUMERATE_UP_TO:  # a few sums beat the Hungarian method's loops under vmap
        orders = np.array(list(itertools.permutations(range(k))))
        totals = jnp.stack([sum(cost[i, j] for j, i in enumerate(order)) for order in orders])
        return jnp.asarray(orders)[jnp.argmin(totals)]

    from optax.assignment import hungarian_algorithm  # slow to import, and rarely needed

    rows, columns = hungarian_algorithm(cost)
    return jnp.zeros(k, int).at[columns].set(rows.astype(int))
