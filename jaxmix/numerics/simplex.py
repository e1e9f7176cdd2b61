"""Least squares on the probability simplex."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix.numerics.blocks import building_block

_RIDGE = 1e-13


def _least_squares(matrix: Array, target: Array) -> Array:
    """argmin ‖matrix x - target‖ by modified Gram-Schmidt; normal equations would square cond."""
    n_rows, n = matrix.shape

    def orthogonalize(j: Array, columns: Array) -> Array:
        overlaps = columns[:n_rows, j] @ columns[:n_rows]
        multiples = jnp.where(jnp.arange(n + 1) > j, overlaps / overlaps[j], 0.0)
        return columns - jnp.outer(columns[:, j], multiples)

    # The identity underneath records the column operations, which leave -x under the residual.
    start = jnp.vstack([jnp.column_stack([matrix, target]), jnp.eye(n, n + 1)])
    reduced: Array = jax.lax.fori_loop(0, n, orthogonalize, start)
    return -reduced[n_rows:, n]


def _descend_face(matrix: Array, target: Array, weights: Array, support: Array) -> Array:
    """Minimise over a face of the simplex, dropping each weight that reaches 0 on the way."""

    def step(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        weights, support, _ = state
        anchor = jnp.argmax(weights)  # it gives or takes what keeps the sum at 1
        moving = support.at[anchor].set(False)
        edges = jnp.where(moving[:, None], matrix - matrix[anchor, None], 0.0)
        move = _least_squares(
            jnp.vstack([edges.T, jnp.diag(jnp.where(moving, _RIDGE, 1.0))]),
            jnp.concatenate([target - weights @ matrix, jnp.zeros_like(weights)]),
        )
        move = jnp.where(moving, move, 0.0)
        move = move.at[anchor].set(-move.sum())
        reach = jnp.where(move < 0, -weights / move, jnp.inf)
        blocked = (reach == reach.min()) & (reach < 1)
        weights = jnp.maximum(weights + jnp.minimum(reach.min(), 1.0) * move, 0.0)
        return jnp.where(blocked, 0.0, weights), support & ~blocked, blocked.any()

    return jax.lax.while_loop(lambda state: state[2], step, (weights, support, jnp.array(True)))[0]


@building_block("(k,n),(n)->(k)")
def simplex_least_squares(matrix: Array, target: Array) -> Array:
    """The y ≥ 0 with Σy = 1 that minimises ‖y @ matrix - target‖, by projected gradient.

    Plain steps crawl on a Vandermonde matrix, so each is followed by an exact descent on the face
    where it lands (Moré and Toraldo, 1991). That ends at the optimum after finitely many steps.

    >>> simplex_least_squares([[1, 0], [0, 1]], [0.75, 0.5])
    array([0.625, 0.375])
    """
    from optax.projections import projection_simplex  # slow to import, and rarely needed

    norm = jnp.linalg.norm(matrix) + 1e-300
    matrix, target = matrix / norm, target / norm  # now 1 is a safe step length

    def step(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        weights, loss, _ = state
        gradient = matrix @ (weights @ matrix - target)
        landed = projection_simplex(weights - gradient)
        # Rounding can swallow the step of a weight that should leave 0; the steepest joins anyway.
        support = (landed > 1e-14).at[jnp.argmin(gradient)].set(True)
        new = _descend_face(matrix, target, jnp.where(support, landed, 0.0), support)
        new = new / new.sum()
        new_loss = jnp.sum((new @ matrix - target) ** 2)
        return jnp.where(new_loss > loss, weights, new), new_loss, new_loss < loss * (1 - 1e-12)

    start = jnp.full(len(matrix), 1 / len(matrix)), jnp.array(jnp.inf), jnp.array(True)
    return jax.lax.while_loop(lambda state: state[2], step, start)[0]
