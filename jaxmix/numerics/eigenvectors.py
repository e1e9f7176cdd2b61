"""Leading eigenvectors of a symmetric matrix that is known only through its products."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix.numerics.binomial import uniform
from jaxmix.numerics.blocks import building_block
from jaxmix.numerics.definite import eigh

Product = Callable[[Array], Array]

_ODD = 0xD1342543DE82EF95  # spreads small seeds over all 64 bits
_DEPENDENT = 1e-12  # squared length below which a direction is rounding error


class Eigenpairs(NamedTuple):
    values: Array
    vectors: Array
    images: Array
    """The matrix times each vector."""
    converged: Array


def arbitrary(*shape: int, seed: Any = 0) -> Array:
    """Fixed numbers in (-½, ½) with no pattern, for starting an iteration without a key."""
    index = sum(
        jax.lax.broadcasted_iota(int, shape, axis) << 32 * (len(shape) - 1 - axis)
        for axis in range(len(shape))
    )
    return uniform(jnp.asarray(seed, jnp.uint64) * jnp.uint64(_ODD) + 2008, index) - 0.5


def top_eigenpairs(product: Product, start: Array, tolerance: Any, max_steps: Any) -> Eigenpairs:
    """The largest algebraic eigenvalues, one for each row of `start`, by LOBPCG (Knyazev, 2001).

    `product` maps a stack of rows. Each step takes the best vectors in the span of the current
    ones, their residuals and the last step. It stops once every residual is below `tolerance`
    times the largest eigenvalue. Rows past the matrix's size come back as zeros.
    """
    d = len(start)

    def step(state: tuple[Any, ...]) -> tuple[Any, ...]:
        number, _, (x, moved), (ax, a_moved), residual = state
        basis = jnp.concatenate([x, moved, residual])
        images = jnp.concatenate([ax, a_moved, product(residual)])
        values, mix = _rayleigh_ritz(basis @ basis.T, basis @ images.T, d)
        new = mix[:, d:] @ basis[d:], mix[:, d:] @ images[d:]
        x, ax = mix[:, :d] @ x + new[0], mix[:, :d] @ ax + new[1]
        return number + 1, values, (x, new[0]), (ax, new[1]), ax - values[:, None] * x

    def unsettled(state: tuple[Any, ...]) -> Array:
        _, values, *_, residual = state
        return jnp.any(jnp.linalg.norm(residual, axis=1) > tolerance * abs(values).max() + 1e-14)

    none = jnp.zeros_like(start)
    state = jax.lax.while_loop(
        lambda state: unsettled(state) & (state[0] < max_steps),
        step,
        (0, jnp.zeros(d), (none, none), (none, none), start),
    )
    return Eigenpairs(state[1], state[2][0], state[3][0], ~unsettled(state))


def _rayleigh_ritz(gram: Array, projected: Array, d: int) -> tuple[Array, Array]:
    """The d largest solutions of `projected` c = θ `gram` c, where `gram` may be singular."""
    lengths = jnp.diag(gram)
    scale = jnp.where(lengths > 1e-28, jax.lax.rsqrt(lengths), 0.0)
    spread, axes = eigh(scale[:, None] * gram * scale[None])
    kept = spread > _DEPENDENT
    whiten = scale[:, None] * axes * jnp.where(kept, jax.lax.rsqrt(spread), 0.0)[None]
    small = whiten.T @ projected @ whiten
    floor = -1 - jnp.abs(small).sum()  # sends the dropped directions to the bottom
    values, mix = eigh(small + jnp.diag(jnp.where(kept, 0.0, floor)))
    real = values > floor + 0.5
    return jnp.where(real, values, 0.0)[::-1][:d], (whiten @ mix).T[::-1][:d]


def bucket_power_iteration(
    product: Product, buckets: Array, n_buckets: int, tolerance: Any, max_steps: Any
) -> Eigenpairs:
    """The principal eigenvector of every diagonal block, with one `product` a step for them all.

    `product` applies the block-diagonal matrix to a vector. The result holds each block's unit
    eigenvector at that block's indices, and 0 at an index whose bucket is out of range.
    """
    inside = (buckets >= 0) & (buckets < n_buckets)

    def dot(x: Array, y: Array) -> Array:
        return jax.ops.segment_sum(x * y, buckets, n_buckets)

    def spread(per_bucket: Array) -> Array:
        return jnp.where(inside, per_bucket[buckets], 0.0)

    def normalised(x: Array) -> Array:
        squares = dot(x, x)
        return x * spread(jnp.where(squares > 0, jax.lax.rsqrt(squares), 0.0))

    def step(state: tuple[Any, ...]) -> tuple[Any, ...]:
        number, _, shift, x = state
        image = jnp.where(inside, product(x), 0.0)
        values = dot(x, image)
        residual = image - spread(values) * x
        error = jnp.sqrt(dot(residual, residual))
        # Plain powers would find the eigenvalue of largest magnitude, which may be negative. As
        # the iterate leans towards such a one, the shift grows until it no longer wins. It grows in
        # jumps, or it could creep up on the tie between the two and stall there.
        wanted = error - jnp.minimum(values, 0.0)
        shift = jnp.where(wanted > shift, 1.5 * wanted, shift)
        moving = error > tolerance * (jnp.abs(values) + shift)
        following = jnp.where(moving[buckets], normalised(image + spread(shift) * x), x)
        return number + 1, Eigenpairs(values, x, image, ~moving.any()), shift, following

    x, zeros = normalised(arbitrary(len(buckets))), jnp.zeros(n_buckets)
    pairs: Eigenpairs = jax.lax.while_loop(
        lambda state: ~state[1].converged & (state[0] < max_steps),
        step,
        (0, Eigenpairs(zeros, x, x, jnp.bool(False)), zeros, x),
    )[1]
    return pairs


@building_block("(n,n),(n)->(n),(n)")
def power_iteration(
    matrix: Array, buckets: Array, *, tolerance: float = 1e-10, max_steps: int = 10_000
) -> tuple[Array, Array]:
    """The largest eigenvalue and its eigenvector, for each bucket's block of a symmetric matrix.

    Indices with equal `buckets` form a block. Both results have an element for each index: the
    eigenvalue of its block, and its element of that block's unit eigenvector. They are NaN if
    `max_steps` were too few.

    >>> power_iteration([[2, 1, 9], [1, 2, 9], [9, 9, -1]], [0, 0, 1])[0].round(6)
    array([ 3.,  3., -1.])
    """
    together = buckets[:, None] == buckets[None]
    blocks, first = jnp.where(together, matrix, 0.0), jnp.argmax(together, axis=1)
    pairs = bucket_power_iteration(lambda x: blocks @ x, first, len(first), tolerance, max_steps)
    failed = jnp.where(pairs.converged, 0.0, jnp.nan)
    return pairs.values[first] + failed, pairs.vectors + failed
