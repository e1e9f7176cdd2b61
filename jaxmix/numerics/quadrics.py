"""Quadratic functions of a block of points, which are the columns of z.

With u = (1, z), a quadratic function is a symmetric matrix H, whose value is uᵀHu; and the sums
Σ w, Σ w z and Σ w zzᵀ are one matrix, Σ w uuᵀ.
"""

import jax.numpy as jnp
from jax import Array

# Up to these dimensions, sums that are written out beat a matrix product.
_WRITE_OUT_FORM = 12
_WRITE_OUT_GRAM = 2


def bordered(corner: Array, edge: Array, body: Array) -> Array:
    """The symmetric matrix [[corner, edgeᵀ], [edge, body]], over any leading axes."""
    top = jnp.concatenate([corner[..., None], edge], -1)[..., None, :]
    return jnp.concatenate([top, jnp.concatenate([edge[..., None], body], -1)], -2)


def outer(a: Array, b: Array) -> Array:
    """abᵀ, over any leading axes."""
    return a[..., :, None] * b[..., None, :]


def quadratic(form: Array, z: Array) -> Array:
    """uᵀHu at each point."""
    if len(z) > _WRITE_OUT_FORM:
        return form[0, 0] + (2 * form[0, 1:]) @ z + jnp.sum(z * (form[1:, 1:] @ z), axis=0)
    u, total = [1.0, *z], form[0, 0]
    for i in range(1, len(u)):
        total += u[i] * (form[i, i] * u[i] + 2 * sum(form[i, j] * u[j] for j in range(i)))
    return total


def gram(z: Array, weights: Array) -> Array:
    """Σ w uuᵀ."""
    if len(z) > _WRITE_OUT_GRAM:
        u = jnp.concatenate([jnp.ones_like(z[:1]), z])
        return (u * weights[None]) @ u.T
    rows = [1.0, *z]
    sums = {
        (i, j): jnp.sum(weights * a * b)
        for i, a in enumerate(rows)
        for j, b in enumerate(rows[: i + 1])
    }
    return jnp.array(
        [[sums[max(i, j), min(i, j)] for j in range(len(rows))] for i in range(len(rows))]
    )
