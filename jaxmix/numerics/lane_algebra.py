"""Sums, products and inverses of small arrays whose last axis is lanes."""

import functools
import itertools
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix.numerics.lanes import n_lanes, settle

R = TypeVar("R")
T = TypeVar("T")

_BLOCK = 16
_UNROLL = 17
_WIDE = 128


def lanes_for(n_rows: int) -> int:
    """Lanes in a tile. XLA vectorises a last axis from 64 on, and many rows can be it."""
    return _WIDE if n_rows <= 16 else 64 if n_rows <= 2048 else 1


def fold(operation: Callable[[Array, Array], Array], x: Array) -> Array:
    """Reduce a short first axis. Written out, it fuses with its neighbours and keeps the lanes."""
    return functools.reduce(operation, jnp.unstack(x))


def total(x: Array) -> Array:
    return fold(jnp.add, x) if len(x) <= _UNROLL else jnp.sum(x, axis=0)


def running_total(x: Array) -> Array:
    if len(x) > _UNROLL:
        return jnp.cumsum(x, axis=0)
    return jnp.stack(list(itertools.accumulate(jnp.unstack(x))))


def _rows_as_lanes(x: Array) -> Array:
    return jnp.pad(x[..., 0], [(0, 0), (0, -x.shape[1] % _WIDE)]).reshape(len(x), -1, _WIDE)


def products(a: Array, b: Array) -> Array:
    """Σ_r a[i, r] b[j, r] in each lane."""
    lanes = n_lanes((a, b))
    if lanes == 1 and a.shape[1] <= _WIDE:
        return jnp.matmul(a[..., 0], b[..., 0].T)[..., None]
    if lanes == 1:  # rows fill the lanes, since XLA hands a long, thin product to other threads
        return settle(products(*map(_rows_as_lanes, (a, b)))).sum(-1, keepdims=True)

    def row(r: Array | int) -> Array:
        return a[:, None, r] * b[None, :, r]

    n_rows = a.shape[1]
    if n_rows <= _UNROLL:
        return functools.reduce(jnp.add, map(row, range(n_rows)))

    def add_row(r: Array, so_far: Array) -> Array:
        left, right = (
            jax.lax.dynamic_index_in_dim(x, r, 1, allow_negative_indices=False) for x in (a, b)
        )
        return jnp.add(so_far, left * jnp.swapaxes(right, 0, 1))

    zeros = jnp.zeros((len(a), len(b), lanes))
    sums: Array = jax.lax.fori_loop(0, n_rows, add_row, zeros, unroll=8)
    return sums


def over_rows(sums: Callable[[R], T], rows: R) -> T:
    """`sums(rows)`, added up over blocks of rows that stay in cache. Rows of zeros must add 0."""
    n_rows = len(jax.tree.leaves(rows)[0])
    if n_rows <= _UNROLL or n_lanes(rows) == 1:
        return sums(rows)

    def in_blocks(x: Array) -> Array:
        return jnp.pad(x, [(0, -n_rows % _BLOCK), (0, 0)]).reshape(-1, _BLOCK, x.shape[-1])

    def add(so_far: T, block: R) -> tuple[T, None]:
        return jax.tree.map(jnp.add, so_far, sums(settle(block))), None

    blocks = jax.tree.map(in_blocks, rows)
    shapes = jax.eval_shape(sums, jax.tree.map(lambda x: x[0], blocks))
    zeros: T = jax.tree.map(jnp.zeros_like, shapes)
    return jax.lax.scan(add, zeros, blocks)[0]


def weighted_sums(terms: Array, weights: Array) -> Array:
    """Σ_r weights[r] terms[i, r] in each lane."""
    return products(terms, weights[None])[:, 0]


def diagonal(matrix: Array) -> Array:
    return jnp.reshape(matrix, (-1, matrix.shape[-1]))[:: len(matrix) + 1]


def identity(n: int) -> Array:
    return jnp.eye(n)[..., None]


def positive_inverse(matrix: Array, floor: float = 1e-14) -> tuple[Array, Array]:
    """Invert a symmetric matrix of unit scale by sweeps, making each pivot positive.

    Returns the inverse, which is that of a positive definite neighbour if need be, and whether
    the matrix was positive definite as it stood.
    """

    def sweep(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        # The swept row and column move to the end, so that the pivot is always the first entry.
        matrix, least = state
        pivot = matrix[0, :1]
        row = jnp.concatenate([matrix[0, 1:], -jnp.ones_like(pivot)])
        row, scaled = settle((row, row / jnp.maximum(jnp.abs(pivot), floor)))
        rest = jnp.pad(matrix[1:, 1:], [(0, 1), (0, 1), (0, 0)])
        return rest - row[:, None] * scaled[None], jnp.minimum(least, pivot[0])

    swept, least = jax.lax.fori_loop(0, len(matrix), sweep, (matrix, matrix[0, 0]))
    return -swept, least > floor
