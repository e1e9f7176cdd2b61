"""Small positive definite matrices, over any leading axes: factors, inverses and repair.

Nothing here hands LAPACK a batch. In JAX 0.10 such a call waits on XLA's thread pool from inside
it, and so hangs once every core makes one.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix.numerics.devices import in_turn
from jaxmix.numerics.elementary import log

F = TypeVar("F", bound=Callable[..., Any])

Inverted = tuple[Array, Array]
"""Inverses and log determinants."""

_TINY = 3


def traced_once(function: F) -> F:
    """`jit`, with its types. It shortens the first call of a fit that uses `function` often."""
    return jax.jit(function)  # type: ignore[return-value]


def eigh(matrices: Array) -> tuple[Array, Array]:
    """Ascending eigenvalues, and eigenvectors as columns."""
    if matrices.shape[-1] == 1:
        return matrices[..., 0], jnp.ones_like(matrices)
    one = in_turn(lambda matrix: tuple(jnp.linalg.eigh(matrix)))
    return jnp.vectorize(one, signature="(d,d)->(d),(d,d)")(matrices)  # type: ignore[no-any-return]


def solve(matrix: Array, right: Array) -> Array:
    """Solve one system, which need not be symmetric."""
    return in_turn(jnp.linalg.solve)(matrix, right)  # type: ignore[no-any-return]


def product(a: Array, b: Array) -> Array:
    """a @ b. Tiny matrices are summed out, since a batch of them would cost a call each."""
    if a.shape[-1] > _TINY:
        return a @ b
    terms = [a[..., :, i, None] * b[..., None, i, :] for i in range(a.shape[-1])]
    return sum(terms[1:], terms[0])


@traced_once
def factor(matrices: Array) -> tuple[Array, Array]:
    """The Cholesky factor B and its inverse; NaN from the first pivot that is not positive."""
    d = matrices.shape[-1]

    def pivot_row(rest: Array, k: Array | int) -> Array:
        row = rest[..., k, :]
        pivot = row[..., k, None]
        return row / jnp.sqrt(jnp.where(pivot > 0, pivot, jnp.nan))

    # The row is carried from the step before, or XLA would take its root again for every entry.
    def eliminate(
        state: tuple[Array, Array], following: Array
    ) -> tuple[tuple[Array, Array], Array]:
        rest, row = state
        rest = rest - row[..., :d, None] * row[..., None, :]
        return (rest, pivot_row(rest, following)), row

    # Elimination turns [A | I] into [Bᵀ | B⁻¹].
    both = jnp.concatenate([matrices, jnp.broadcast_to(jnp.eye(d), matrices.shape)], axis=-1)
    start, following = (both, pivot_row(both, 0)), jnp.arange(1, d + 1) % d
    rows = jnp.moveaxis(jax.lax.scan(eliminate, start, following, unroll=d <= _TINY)[1], 0, -2)
    return jnp.tril(rows[..., :d].mT), jnp.tril(rows[..., d:])


@jax.custom_jvp
def invert(matrices: Array) -> Inverted:
    """Inverses and log determinants. Both are NaN for a matrix that is not positive definite."""
    if matrices.shape[-1] == 1:
        positive = jnp.where(matrices > 0, matrices, jnp.nan)
        return 1 / positive, log(positive[..., 0, 0])
    lower, inverse = factor(matrices)
    return product(inverse.mT, inverse), 2 * jnp.log(lower.diagonal(0, -2, -1)).sum(-1)


@invert.defjvp
def _invert_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Inverted, Inverted]:
    (inverses, log_dets), (change,) = invert(*primals), tangents
    changes = -product(product(inverses, change), inverses), (inverses * change).sum((-2, -1))
    return (inverses, log_dets), changes


def make_definite(matrices: Array, floor: Array | float) -> Array:
    """Reflect negative eigenvalues, and raise them all to `floor`.

    Noise that pushed an eigenvalue below 0 says more of its size than the floor does.
    """
    values, vectors = eigh(matrices)
    scaled = vectors * jnp.maximum(jnp.abs(values), floor)[..., None, :]
    return product(scaled, vectors.mT)
