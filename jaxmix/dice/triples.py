"""Linearly independent dice from their third moments (Anandkumar and others, 2014)."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix.dice.data import Rolls
from jaxmix.dice.frequencies import onto_simplex
from jaxmix.dice.mixture import Mixture
from jaxmix.dice.pairs import influence
from jaxmix.dice.spectrum import Spectrum
from jaxmix.numerics.eigenvectors import arbitrary
from jaxmix.numerics.sparse import each

_RESTARTS = 4
_ROTATIONS = 50


def third_moments(data: Rolls, scores: Array) -> Array:
    """E[y ⊗ y ⊗ y] over three different rolls of one unit, for a stack of face scores y."""
    rolls = data.apertures
    weights = jnp.where(rolls > 2, influence(data), 0.0)
    weights /= jnp.maximum(weights.sum() * rolls * (rolls - 1) * (rolls - 2), 1e-300)
    totals = data.matrix.times(scores)
    beside = data.matrix.transpose_times(weights[None] * totals)
    own = data.matrix.transpose_times(weights[None])[0]

    def cube(left: Array, third: Array) -> Array:
        return each(lambda row: (left * row[None]) @ left.T, third)

    # From all triples, take away those in which two rolls are the same one.
    twice = cube(scores, beside - 2 / 3 * own[None] * scores)
    symmetric = twice + twice.transpose(1, 0, 2) + twice.transpose(1, 2, 0)
    return cube(totals, weights[None] * totals) - symmetric


def _orthogonal_factors(tensor: Array, used: Array) -> Array:
    """The rows u of a rotation with `tensor` ≈ Σ λ u ⊗ u ⊗ u, by simultaneous power iteration."""
    k = len(tensor)
    both = used[:, None] & used[None]

    def images(rows: Array) -> Array:
        return jnp.einsum("jab,jb->ja", jnp.einsum("abc,jc->jab", tensor, rows), rows)

    def rotate(_: Array, rows: Array) -> Array:
        left, _, right = jnp.linalg.svd(jnp.where(both, images(rows) + rows, jnp.eye(k)))
        return left @ right

    def solve(mix: Array) -> tuple[Array, Array]:
        aside = jnp.diag(jnp.where(used, 0.0, 1 + jnp.abs(tensor).sum()))  # sorts unused axes last
        rows = jnp.linalg.eigh(tensor @ mix + aside)[1].T
        rows *= jnp.where(rows[:, :1] < 0, -1.0, 1.0)
        rows = jax.lax.fori_loop(0, _ROTATIONS, rotate, rows) if k > 2 else rows
        return rows, jnp.sum(images(rows) * rows)

    rows, fits = jax.lax.map(solve, arbitrary(_RESTARTS if k > 2 else 1, k))
    return jnp.take(rows, jnp.argmax(fits), axis=0)


def independent_dice(data: Rolls, found: Spectrum, rank: Array) -> Mixture:
    """The rank+1 dice with the first three moments of the data, and spare ones.

    With a constant put before the scores, the expected scores μ of the dice make the rows √w μ of
    a rotation, and the third moment Σ w μ ⊗ μ ⊗ μ says which rotation.
    """
    k = len(found.scores) + 1
    used = jnp.arange(k) <= rank
    third = third_moments(data, jnp.where(used[1:, None], found.scores, 0.0))
    tensor = jnp.zeros((k, k, k)).at[1:, 1:, 1:].set(third)
    second = jnp.diag(used * 1.0)
    tensor = tensor.at[0].set(second).at[:, 0].set(second).at[:, :, 0].set(second)

    rows = _orthogonal_factors(tensor, used)
    weights = jnp.where(used, rows[:, 0] ** 2, 0.0)
    means = jnp.where(weights[:, None] > 1e-12, rows[:, 1:] / rows[:, :1], 0.0)
    dice = onto_simplex(found.pairs.mean[None] + means @ found.directions, data)
    return Mixture.unchecked(weights=weights / weights.sum(), probabilities=dice)
