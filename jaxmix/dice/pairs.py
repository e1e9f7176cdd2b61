"""The pair matrix M of Section 3, from every pair of a unit's rolls and never formed."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxmix.dice.data import Rolls
from jaxmix.numerics.elementary import log
from jaxmix.numerics.sparse import Strips, each


def typical_aperture(data: Rolls) -> Array:
    """The geometric mean of the apertures, which a few long records hardly move."""
    apertures = data.apertures
    counts = jnp.where(apertures > 0, data.counts, 0.0)
    return jnp.exp(counts @ log(jnp.maximum(apertures, 1.0)) / counts.sum())


def influence(data: Rolls) -> Array:
    """The weight of each row's pairs together: its rolls, up to twice the typical number.

    Weighing all pairs alike would let one long record take over.
    """
    return data.counts * jnp.minimum(data.apertures, 2 * typical_aperture(data))


class Pairs(NamedTuple):
    """M = Cᵀ diag(a) C - diag(Cᵀa), where a is the weight of one ordered pair of a unit's rolls."""

    matrix: Strips
    weights: Array
    """a."""
    own: Array
    """Cᵀa, what pairing each roll with itself would add to the diagonal."""
    mean: Array
    """r = M 1, the chance of each face (step 1)."""

    @classmethod
    def of(cls, data: Rolls, influence: Array) -> "Pairs":
        rolls = data.apertures
        influence = jnp.where(rolls > 1, influence, 0.0)
        weights = influence / jnp.maximum(influence.sum() * rolls * (rolls - 1), 1e-300)
        own = data.matrix.column_sums(lambda e: e.values * e.of_row(weights))
        mean = data.matrix.column_sums(
            lambda e: e.values * e.of_row(weights) * (e.of_row(rolls) - 1)
        )
        return cls(data.matrix, weights, own, mean)

    def covariance_times(self, scores: Array) -> Array:
        """(M - rrᵀ) y, for each row y of `scores`."""

        def pair_up(y: Array) -> Array:
            totals = self.matrix.row_sums(lambda e: e.values * e.of_column(y))
            return self.matrix.column_sums(
                lambda e: e.values * e.of_row(self.weights) * e.of_row(totals)
            )

        paired = each(pair_up, scores)
        return paired - self.own[None] * scores - jnp.outer(scores @ self.mean, self.mean)

    def standardised(self, scores: Array) -> Array:
        """Shift and scale each row, so that the score of a roll has mean 0 and variance 1."""
        centred = scores - (scores @ self.mean)[:, None]
        variance = centred**2 @ self.mean
        real = variance > 1e-12 * (scores**2 @ self.mean)
        return centred * jnp.where(real, variance**-0.5, 0.0)[:, None]
