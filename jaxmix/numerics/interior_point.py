"""Convex problems over the weights of a mixture on a grid, by a primal-dual interior-point method."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import cho_solve

from jaxmix.numerics.linear_program import longest_step


class Local(NamedTuple):
    """An objective near some weights: its gradient, and an R whose RᵀR is its Hessian."""

    gradient: Array
    root: Array
    reach: Callable[[Array], Array]
    """The longest step along a move that this model can be trusted for, at most 1."""


class Optimum(NamedTuple):
    weights: Array
    slack: Array
    """How much the objective would rise per unit of weight moved to each point."""
    gap: Array
    """A bound on the distance to the least value."""
    steps: Array


def _newton_solver(root: Array, freedom: Array) -> Callable[[Array], Array]:
    """Solve (RᵀR + diag(1 / freedom)) x = b for rows b, through the shorter side of R."""
    half = jnp.sqrt(freedom)[None]
    scaled = root * half
    few_rows = root.shape[0] < root.shape[1]
    gram = scaled @ scaled.T if few_rows else scaled.T @ scaled
    # The relative ridge keeps rounding from making the matrix indefinite.
    factor = jnp.linalg.cholesky(gram + jnp.diag(1 + 1e-14 * jnp.diag(gram)), symmetrize_input=False), True

    def solve(b: Array) -> Array:
        b = b * half
        x: Array = b - cho_solve(factor, scaled @ b.T).T @ scaled if few_rows else cho_solve(factor, b.T).T
        return x * half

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
            lambda new, old: jnp.where(gap < best.gap, new, old), Optimum(w, gradient + gap, gap, best.steps), best
        )
        z = jnp.where(best.steps == 0, gradient + 2 * gap + 1e-3, z)

        solve = _newton_solver(local.root, w / z)
        gradient = gradient + w @ z  # the multiplier of Σw = 1, to first order
        spread, pull = solve(jnp.stack([jnp.ones(n), -gradient]))

        def balanced(move: Array) -> Array:
            return move - spread * (move.sum() / spread.sum())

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
    best = Optimum(even, even, jnp.array(jnp.inf), jnp.zeros((), int))
    return jax.lax.while_loop(unfinished, step, (even, jnp.ones(n), best))[2]


def keeps_positive(matrix: Array, values: Array) -> Callable[[Array], Array]:
    """A `reach` under which no entry of `values = matrix @ weights` loses most of itself at once."""
    return lambda move: longest_step(0.8 * values, matrix @ move)
