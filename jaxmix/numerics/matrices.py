"""The two matrices of the moment problem, as Rabani, Schulman and Swamy lay them out."""

import jax.numpy as jnp
from jax import Array

from jaxmix.numerics.blocks import building_block


@building_block("(n)->(r,c)")
def hankel(moments: Array) -> Array:
    """G[i, j] = moments[i + j]: k by k+1 for 2k moments, and square for an odd number.

    >>> hankel([1, 2, 3, 4])
    array([[1., 2., 3.],
           [2., 3., 4.]])
    """
    n_rows = (len(moments) + 1) // 2
    return jnp.stack([moments[i : i + len(moments) + 1 - n_rows] for i in range(n_rows)])


@building_block("(k)->(k,n)")
def vandermonde(points: Array, n_powers: int) -> Array:
    """V[i, j] = points[i]^j, so that `weights @ V` is the first `n_powers` moments.

    >>> vandermonde([2, 3], 3)
    array([[1., 2., 4.],
           [1., 3., 9.]])
    """
    return jnp.vander(points, n_powers, increasing=True)
