"""Small dense linear programs, by Mehrotra's predictor-corrector method."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular

from jaxmix.numerics.elementary import largest

_MAX_STEPS = 100
_TOLERANCE = 1e-13


def longest_step(x: Array, move: Array) -> Array:
    """The largest t ≤ 1 that keeps x + t·move nonnegative, for positive x."""
    return 1 / jnp.maximum(largest(-move / x), 1.0)


def linear_program(cost: Array, matrix: Array, target: Array) -> Array:
    """The x ≥ 0 with `matrix @ x = target` that minimises `cost @ x`, which must be attained."""

    def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
        count, x, prices, slack = state
        root = jnp.sqrt(x / slack)
        q, r = jnp.linalg.qr(root[:, None] * matrix.T)
        dual_residual = cost - prices @ matrix - slack
        primal = solve_triangular(r, target - matrix @ x, trans="T")

        def direction(complementarity: Array) -> tuple[Array, Array, Array]:
            pull = root * (dual_residual - complementarity / x)
            projected = primal + pull @ q
            d_prices = solve_triangular(r, projected)
            return root * (q @ projected - pull), d_prices, dual_residual - d_prices @ matrix

        dx, _, ds = direction(-x * slack)
        reached = (x + longest_step(x, dx) * dx) @ (slack + longest_step(slack, ds) * ds)
        centre = (reached / (x @ slack)) ** 3 * jnp.mean(x * slack)
        dx, d_prices, ds = direction(centre - x * slack - dx * ds)
        forward, dual = longest_step(0.995 * x, dx), longest_step(0.995 * slack, ds)
        return count + 1, x + forward * dx, prices + dual * d_prices, slack + dual * ds

    def unfinished(state: tuple[Array, ...]) -> Array:
        count, x, _, slack = state
        return (count < _MAX_STEPS) & (x @ slack > _TOLERANCE * (1 + jnp.abs(cost @ x)))

    large = jnp.full(len(cost), 1e3)
    start: tuple[Array, ...] = (jnp.zeros((), int), large, jnp.zeros_like(target), large)
    return jax.lax.while_loop(unfinished, step, start)[1]
