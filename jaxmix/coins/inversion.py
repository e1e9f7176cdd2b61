"""Invert the moment map: Section 2.1 of Rabani, Schulman and Swamy (2008)."""

import functools

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix.coins.cells import Cells, halves, mean_log_chance
from jaxmix.coins.moment_map import central_moments, moments_about
from jaxmix.numerics.lane_algebra import fold, lanes_for, running_total
from jaxmix.numerics.lanes import settle, tiled, until_done
from jaxmix.numerics.linear_program import linear_program
from jaxmix.numerics.matrices import hankel, vandermonde
from jaxmix.numerics.polynomials import roots
from jaxmix.numerics.quadrature import gauss_quadrature, orthogonal_polynomial, recurrence
from jaxmix.numerics.simplex import simplex_least_squares

# Below this share of the one before, a β is rounding error: the moments are those of fewer spikes.
_SINGULAR = 1e-9
_NEGLIGIBLE = 1e-10


def _from_first(flags: Array) -> Array:
    """True from the first true flag on."""
    return running_total(flags.astype(int)) > 0


def _smallest_beta(centre: Array, betas: Array) -> Array:
    variance_limit = (centre * (1 - centre))[None]
    return _SINGULAR * jnp.abs(
        jnp.concatenate([betas[:1], 1e-5 * variance_limit, betas[1:-1]])[: len(betas)]
    )


def moment_spikes(cells: Cells, k: int) -> tuple[Array, Array]:
    """A point with k spikes, and whether it has the data's 2k-1 moments exactly.

    If it has, it is the result of all three steps of the paper. If no mixture has those moments, it
    keeps as many as it can, which makes it a good start for the likelihood.
    """
    centre, moments = central_moments(cells, 2 * k - 1)
    alphas, betas = recurrence(moments)
    broken = _from_first(~(betas > _smallest_beta(centre, betas)))
    slight = 1e-3 * centre * (1 - centre) + 1e-300
    spread = jnp.where(broken[1], slight, betas[1]) if k > 1 else slight
    alphas, betas = jnp.where(broken, 0.0, alphas), jnp.where(broken, spread[None] / 2, betas)
    # In units of the spread, or the product of the β would underflow where there is next to none.
    unit = jnp.sqrt(spread)[None]
    weights, offsets = gauss_quadrature(alphas / unit, (betas / spread[None]).at[0].set(1.0))
    biases = centre[None] + unit * offsets
    inside = (biases > 0) & (biases < 1)
    exact = ~broken[-1] & fold(jnp.logical_and, inside)
    biases = jnp.where(inside, biases, jnp.where(biases <= 0, 0.0, 0.95) + 0.05 * centre[None])
    return jnp.concatenate([weights, biases]), exact


def program_p(moments: Array, moment_error: Array) -> Array:
    """Step 1: minimise ‖λ‖₁ subject to ‖G λ‖₁ ≤ 2^k ξ and λ_k = 1."""
    matrix = hankel(moments)
    k = len(matrix)
    # The variables are the positive and negative parts of λ and of Gλ, and the budget left over.
    free, residual, zero = matrix[:, :k], jnp.eye(k), jnp.zeros((k, 1))
    budget = jnp.concatenate([jnp.zeros(2 * k), jnp.ones(2 * k + 1)])
    parts = linear_program(
        1 - budget,
        jnp.vstack([jnp.hstack([free, -free, -residual, residual, zero]), budget]),
        jnp.append(-matrix[:, k], 2**k * moment_error),
    )
    return jnp.append(parts[:k] - parts[k : 2 * k], 1.0)


def _hankel_roots(cells: Cells, k: int) -> Array:
    """Steps 1 and 2 at ξ = 0, where G λ = 0. If G is singular, spare roots fall at the centre."""
    centre, moments = central_moments(cells, 2 * k - 1)
    alphas, betas = recurrence(moments)
    spare = _from_first(~(jnp.abs(betas) > _smallest_beta(centre, betas)))
    polynomial = orthogonal_polynomial(jnp.where(spare, 0.0, alphas), jnp.where(spare, 0.0, betas))
    return centre[None] + roots(polynomial + 0j)


def _simplex_weights(biases: Array, moments: Array) -> Array:
    """Step 3. Of equal spikes, such as a conjugate pair, the first takes all the weight."""
    weights = simplex_least_squares(vandermonde(biases, len(moments)), moments)
    first = jnp.argmax(jnp.abs(biases[:, None] - biases[None]) < _NEGLIGIBLE, axis=1)
    weights = jnp.zeros_like(weights).at[first].add(weights)
    weights = jnp.where(weights < _NEGLIGIBLE**1.3, 0.0, weights)
    return weights / weights.sum()


def _three_steps(cells: Cells, moment_error: Array | None, k: int) -> tuple[Array, Array]:
    each = functools.partial(jax.vmap, in_axes=-1, out_axes=-1)
    moments = moments_about(jnp.zeros(1), cells, 2 * k - 1)
    if moment_error is None:
        found = _hankel_roots(cells, k)
    else:
        errors = jnp.broadcast_to(moment_error, moments.shape[-1:])
        found = roots(each(program_p)(moments, errors)[::-1] + 0j)
    biases = jnp.clip(found.real, 0, 1)
    point = jnp.concatenate([each(_simplex_weights)(biases, moments), biases])
    return point, jnp.where(_impossible(point, cells), -jnp.inf, mean_log_chance(point, cells))


def _impossible(point: Array, cells: Cells) -> Array:
    """Whether some coin was seen that no spike can produce, all being at 0 or 1."""
    weights, biases = (x[:, None] for x in halves(point))
    able = (
        (weights > 0)
        & ((biases > 0) | (cells.heads == 0)[None])
        & ((biases < 1) | (cells.tails == 0)[None])
    )
    return jnp.any((cells.shares > 0) & ~able.any(0), axis=0)


def invert_moments(
    cells: Cells, wanted: Array, moment_error: Array | None, k: int
) -> tuple[Array, Array]:
    """The paper's estimate and its mean log chance, for the `wanted` lanes."""

    def shortcut(cells: Cells) -> tuple[Array, Array, Array]:
        point, exact = moment_spikes(cells, k)
        point = settle(point)
        return point, mean_log_chance(point, cells), exact

    def in_full(_: object, cells: Cells, error: Array | None) -> tuple[Array, Array, Array]:
        return *_three_steps(cells, error, k), jnp.ones(1, bool)

    width = lanes_for(len(cells.shares))
    point, value, exact = tiled(shortcut, cells, width=width)
    state = point, value, ~wanted | (exact & (moment_error is None))
    return until_done(in_full, lambda state: ~state[2], state, cells, moment_error, width=width)[:2]
