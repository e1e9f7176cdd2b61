"""Quadratic functions of a block of points, which are the columns of z.

With u = (1, z), a quadratic function is a symmetric matrix H, whose value is uᵀHu; and the sums
Σ w, Σ w z and Σ w zzᵀ are one matrix, Σ w uuᵀ.
"""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmix.numerics.definite import traced_once

_WRITE_OUT = 2  # up to this dimension, sums that are written out beat a matrix product


@traced_once
def bordered(corner: Array, edge: Array, body: Array) -> Array:
    """The symmetric matrix [[corner, edgeᵀ], [edge, body]], over any leading axes."""
    top = jnp.concatenate([corner[..., None], edge], -1)[..., None, :]
    return jnp.concatenate([top, jnp.concatenate([edge[..., None], body], -1)], -2)


def outer(a: Array, b: Array) -> Array:
    """abᵀ, over any leading axes."""
    return a[..., :, None] * b[..., None, :]


def _with_ones(z: Array) -> Array:
    return jnp.concatenate([jnp.ones_like(z[:1]), z])


def total(values: Array) -> Array:
    """The sum over the last axis, as a product: XLA's CPU `sum` is slower, and recomputes more."""
    return values @ jnp.ones(values.shape[-1])


@traced_once
def quadratic(form: Array, z: Array) -> Array:
    """uᵀHu at each point."""
    if len(z) > _WRITE_OUT:
        return jnp.sum(_with_ones(z) * (form @ _with_ones(z)), axis=0)
    u, value = [1.0, *z], form[0, 0]
    for i in range(1, len(u)):
        value += u[i] * (form[i, i] * u[i] + 2 * sum(form[i, j] * u[j] for j in range(i)))
    return value


@traced_once
def gram(z: Array, weights: Array) -> Array:
    """Σ w uuᵀ."""
    if len(z) > _WRITE_OUT:
        return (_with_ones(z) * weights[None]) @ _with_ones(z).T
    u = [1.0, *z]
    return unpack(jnp.stack([total(weights * a * b) for i, a in enumerate(u) for b in u[i:]]))


def pack(symmetric: Array) -> Array:
    """The upper triangle, row by row."""
    return symmetric[np.triu_indices(len(symmetric))]


def unpack(upper: Array) -> Array:
    """The symmetric matrix that has this upper triangle."""
    size = math.isqrt(2 * len(upper))
    index = np.zeros((size, size), int)
    index[np.triu_indices(size)] = np.arange(len(upper))
    return upper[np.maximum(index, index.T)]
