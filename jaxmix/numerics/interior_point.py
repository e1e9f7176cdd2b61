"""Convex problems over the weights on a grid, by a primal-dual interior-point method."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import cho_solve

from jaxmix.numerics.definite import factor
from jaxmix.numerics.linear_program import longest_step

# From this size OpenBLAS starts threads, which spin for a hundred times the work on a busy machine.
_THREADED_FROM = 64
_BLOCK = 16


class Local(NamedTuple):
    """An objective near some weights: its gradient, and an R whose RᵀR is its Hessian."""

    gradient: Array
    root: Array
    reach: Callable[[Array], Array]
    """The longest step along a move that this model can be trusted for, at most 1."""


class Optimum(NamedTuple):
    weights: Array
    gap: Array
    """A bound on the distance to the least value."""
    steps: Array


def _inverse(matrix: Array) -> Callable[[Array], Array]:
    """Factor a positive definite matrix, to solve it for the rows of an array."""
    n = len(matrix)
    if n < _THREADED_FROM:
        lower = jnp.linalg.cholesky(matrix, symmetrize_input=False)
        return lambda rows: cho_solve((lower, True), rows.T).T

    def eliminate(rest: Array, start: Array) -> tuple[Array, Array]:
        rows = jax.lax.dynamic_slice_in_dim(rest, start, _BLOCK)
        rows = factor(jax.lax.dynamic_slice_in_dim(rows, start, _BLOCK, 1))[1] @ rows
        return rest - rows[:, :size].T @ rows, rows[:, size:]

    # Block elimination turns [A | I] into [Lᵀ | L⁻¹].
    size = n + -n % _BLOCK
    both = jnp.hstack([jnp.eye(size).at[:n, :n].set(matrix), jnp.eye(size)])
    half = jax.lax.scan(eliminate, both, jnp.arange(0, size, _BLOCK))[1].reshape(size, size)[:n, :n]
    return lambda rows: rows @ half.T @ half


def _newton_solver(root: Array, freedom: Array) -> Callable[[Array], Array]:
    """Solve (RᵀR + diag(1 / freedom)) x = b for rows b, through the shorter side of R."""
    half = jnp.sqrt(freedom)[None]
    scaled = root * half
    few_rows = root.shape[0] < root.shape[1]
    gram = scaled @ scaled.T if few_rows else scaled.T @ scaled
    # The relative ridge keeps rounding from making the matrix indefinite.
    inverse = _inverse(gram + jnp.eye(len(gram)) * (1 + 1e-14 * gram))

    def solve(b: Array) -> Array:
        b = b * half
        return (b - inverse(b @ scaled.T) @ scaled if few_rows else inverse(b)) * half

    return solve


def minimize_on_simplex(
    expand: Callable[[Array], Local], n: int, tolerance: Array | float, max_steps: Array | int
) -> Optimum:
    """Minimise a convex function of n weights, until `gap` is at most `tolerance`.

    The objective should have a gradient of order 1. Each step is Mehrotra's: a predictor, which
    chooses how near the boundary to aim, and a corrector with the same factorisation.
    """

    def step(state: tuple[Array, Array, Optimum]) -> tuple[Array, Array, Optimum]:
        w, z, best = state
        local = expand(w)
        gradient = local.gradient - w @ local.gradient
        gap = -jnp.min(gradient)
        best = jax.tree.map(
            lambda new, old: jnp.where(gap < best.gap, new, old), Optimum(w, gap, best.steps), best
        )
        z = jnp.where(best.steps == 0, gradient + 2 * gap + 1e-3, z)

        solve = _newton_solver(local.root, w / z)
        gradient = gradient + w @ z  # the multiplier of Σw = 1, to first order
        spread, pull = solve(jnp.stack([jnp.ones(n), -gradient]))

        def balanced(move: Array) -> Array:
            return jnp.subtract(move, spread * (move.sum() / spread.sum()))

        dw = balanced(pull)
        dz = -z - z * dw / w
        reached = (w + longest_step(w, dw) * dw) @ (z + longest_step(z, dz) * dz)
        # Aiming far below the true gap would pin weights at 0 before the model is accurate.
        aim = jnp.maximum((reached / (w @ z)) ** 2 * (w @ z), 0.01 * jnp.minimum(gap, w @ z)) / n
        centring = (aim - dw * dz) / w
        dw = balanced(solve((centring - gradient)[None])[0])
        dz = centring - z - z * dw / w
        w = w + jnp.minimum(longest_step(0.99 * w, dw), local.reach(dw)) * dw
        z = z + longest_step(0.99 * z, dz) * dz
        return w / w.sum(), z, best._replace(steps=best.steps + 1)

    def unfinished(state: tuple[Array, Array, Optimum]) -> Array:
        w, z, best = state
        return (best.gap > tolerance) & (best.steps < max_steps) & (w @ z > 1e-4 * tolerance)

    even = jnp.full(n, 1 / n)
    best = Optimum(even, jnp.array(jnp.inf), jnp.zeros((), int))
    return jax.lax.while_loop(unfinished, step, (even, jnp.ones(n), best))[2]


def keeps_positive(matrix: Array, values: Array) -> Callable[[Array], Array]:
    """A `reach` under which no entry of `values = matrix @ weights` falls too far at once."""
    return lambda move: longest_step(0.8 * values, matrix @ move)
