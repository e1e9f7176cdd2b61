"""Solve (AᵀCA + F⁻¹) x = b for diagonal C and F, through the shorter side of A."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import cho_solve

from jaxmix.numerics.definite import factor
from jaxmix.numerics.devices import is_cpu
from jaxmix.numerics.lanes import lengthwise, settle

Solve = Callable[[Array], Array]

FEW_ROWS = 16
"""Up to this size, a batch of matrices is factored faster than LAPACK can be called for each."""

UNTHREADED = 63
"""Past this size OpenBLAS starts threads, which spin for a hundred times the work."""

_BLOCK = 16


def _cholesky(matrix: Array) -> Array:
    n = len(matrix)
    if n <= UNTHREADED or not is_cpu():
        return jax.lax.linalg.cholesky(matrix, symmetrize_input=False)
    size = n + -n % _BLOCK

    def eliminate(rest: Array, start: Array) -> tuple[Array, Array]:
        rows = jax.lax.dynamic_slice_in_dim(rest, start, _BLOCK)
        rows = factor(jax.lax.dynamic_slice_in_dim(rows, start, _BLOCK, 1))[1] @ rows
        return rest - rows.T @ rows, rows

    padded = jnp.eye(size).at[:n, :n].set(matrix)
    upper = jax.lax.scan(eliminate, padded, jnp.arange(0, size, _BLOCK))[1]
    return upper.reshape(size, size)[:n, :n].T


def _inverse(gram: Array) -> Solve:
    """Factor I + gram. The relative ridge keeps rounding from making it indefinite."""
    matrix = gram + jnp.eye(len(gram)) * (1 + 1e-14 * gram)
    if len(gram) <= FEW_ROWS:
        half = factor(matrix)[1]
        return lambda b: (half @ b) @ half
    lower = _cholesky(matrix)
    return lambda b: cho_solve((lower, True), b)


def is_wide(matrix: Array) -> bool:
    return matrix.shape[0] < matrix.shape[1]


def hessian(matrix: Array, curvatures: Array) -> Array:
    """AᵀCA, or just √C for a wide A, whose Hessian is never formed."""
    roots = settle(jnp.sqrt(curvatures))
    if is_wide(matrix):
        return roots
    scaled = lengthwise(matrix * roots[:, None])
    return scaled.T @ scaled


def newton_solver(matrix: Array, hessian: Array, freedom: Array) -> Solve:
    """The solver for A = `matrix` and F = diag(freedom)."""
    roots = settle(jnp.sqrt(freedom))
    if not is_wide(matrix):
        inverse = _inverse(hessian * jnp.outer(roots, roots))
        return lambda b: inverse(b * roots) * roots
    scaled = matrix * jnp.outer(hessian, roots)
    inverse = _inverse(scaled @ scaled.T)
    return lambda b: (b * roots - inverse(scaled @ (b * roots)) @ scaled) * roots  # Woodbury
