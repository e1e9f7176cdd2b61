"""Convex problems over the weights on a grid, by a primal-dual interior-point method."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix.numerics.elementary import largest
from jaxmix.numerics.gram import hessian, is_wide, newton_solver
from jaxmix.numerics.linear_program import longest_step

_DRIFT = 0.3


class Objective(NamedTuple):
    """cost @ w + Σ_i φ_i(y_i), where y = matrix @ w and each φ is convex."""

    matrix: Array
    derivatives: Callable[[Array], tuple[Array, Array]]
    """φ'(y) and φ''(y)."""
    singular: Array
    """The rows whose φ is infinite at 0, so that their y must not fall too far at once."""
    cost: Array | float = 0.0


class Optimum(NamedTuple):
    weights: Array
    gap: Array
    """A bound on the distance to the least value."""
    steps: Array


class _State(NamedTuple):
    weights: Array
    slack: Array
    """The multipliers of weights ≥ 0."""
    gradient: Array
    """Less its mean under the weights."""
    hessian: tuple[Array, Array]
    """And the φ'' that it was formed from."""
    room: Array
    """How far each y may fall."""
    best: Optimum


def minimize_on_simplex(
    objective: Objective, start: Array, tolerance: Array | float, max_steps: Array | int
) -> Optimum:
    """Minimise from the positive weights `start`, until `gap` is at most `tolerance`.

    The objective should have a gradient of order 1. Each step is Mehrotra's: a predictor, which
    chooses how near the boundary to aim, and a corrector with the same factorisation.
    """
    matrix, n = objective.matrix, len(start)

    def visit(w: Array, z: Array, old: tuple[Array, Array] | None, best: Optimum) -> _State:
        y = matrix @ w
        slopes, curvatures = objective.derivatives(y)
        gradient = objective.cost + slopes @ matrix
        gradient = gradient - w @ gradient
        gap = largest(-gradient)
        kept = jnp.where(gap < best.gap, w, best.weights), jnp.fmin(gap, best.gap)
        room = jnp.where(objective.singular, 0.8 * y, jnp.inf)

        # The Hessian of many rows costs more than all the rest, and near the optimum hardly moves.
        def fresh() -> tuple[Array, Array]:
            return hessian(matrix, curvatures), curvatures

        if old is None or is_wide(matrix):
            new = fresh()
        else:
            stale = jnp.any(jnp.abs(curvatures - old[1]) > _DRIFT * old[1])
            new = jax.lax.cond(stale, fresh, lambda: old)
        return _State(w, z, gradient, new, room, Optimum(*kept, best.steps + 1))

    def step(state: _State) -> _State:
        w, z, gradient, curvature, room, best = state
        solve, slackness = newton_solver(matrix, curvature[0], w / z), w @ z
        gradient = gradient + slackness  # the multiplier of Σw = 1, to first order
        spread = solve(jnp.ones(n))

        def balanced(force: Array) -> Array:
            move = solve(force)
            return jnp.subtract(move, spread * (move.sum() / spread.sum()))

        dw = balanced(-gradient)
        dz = -z - z * dw / w
        reached = (w + longest_step(w, dw) * dw) @ (z + longest_step(z, dz) * dz)
        # Aiming far below the true gap would pin weights at 0 before the model is accurate.
        aim = jnp.maximum(reached**2 / slackness, 0.01 * jnp.minimum(best.gap, slackness)) / n
        centring = (aim - dw * dz) / w
        dw = balanced(centring - gradient)
        dz = centring - z - z * dw / w
        w = w + jnp.minimum(longest_step(0.99 * w, dw), longest_step(room, matrix @ dw)) * dw
        return visit(w / w.sum(), z + longest_step(0.99 * z, dz) * dz, curvature, best)

    def unfinished(state: _State) -> Array:
        slackness, best = state.weights @ state.slack, state.best
        return (best.gap > tolerance) & (best.steps < max_steps) & (slackness > 1e-4 * tolerance)

    first = visit(start, start, None, Optimum(start, jnp.array(jnp.inf), jnp.array(-1)))
    first = first._replace(slack=first.gradient + 2 * first.best.gap)
    return jax.lax.while_loop(unfinished, step, first).best
