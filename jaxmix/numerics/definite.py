"""Positive definite matrices: inverses, and repair."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import cho_solve

from jaxmix.numerics.elementary import log


def product(a: Array, b: Array) -> Array:
    """a @ b. Tiny matrices are summed out, since a batch of them would cost a call each."""
    if a.shape[-1] > 3:
        return a @ b
    terms = [a[..., :, i, None] * b[..., None, i, :] for i in range(a.shape[-1])]
    return sum(terms[1:], terms[0])


@jax.custom_jvp
def invert(matrices: Array) -> tuple[Array, Array]:
    """Inverses and log determinants. Both are NaN for a matrix that is not positive definite."""
    d = matrices.shape[-1]
    if d == 1:
        positive = jnp.where(matrices > 0, matrices, jnp.nan)
        return 1 / positive, log(positive[..., 0, 0])
    factors = jnp.linalg.cholesky(matrices)
    inverses = cho_solve((factors, True), jnp.broadcast_to(jnp.eye(d), matrices.shape))
    return inverses, 2 * jnp.log(jnp.diagonal(factors, axis1=-2, axis2=-1)).sum(-1)


@invert.defjvp
def _invert_jvp(
    primals: tuple[Array], tangents: tuple[Array]
) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    (inverses, log_dets), (change,) = invert(*primals), tangents
    changes = -product(product(inverses, change), inverses), (inverses * change).sum((-2, -1))
    return (inverses, log_dets), changes


def make_definite(matrices: Array, floor: Array | float) -> Array:
    """Reflect negative eigenvalues, and raise them all to `floor`.

    Noise that pushed an eigenvalue below 0 says more of its size than the floor does.
    """
    values, vectors = jnp.linalg.eigh(matrices)
    scaled = vectors * jnp.maximum(jnp.abs(values), floor)[..., None, :]
    return scaled @ jnp.swapaxes(vectors, -1, -2)
