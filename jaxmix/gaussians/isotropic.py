"""Isotropic position: z = B⁻¹(x - μ) has mean 0 and covariance I, where BBᵀ is that of x."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxmix.gaussians.cloud import Cloud
from jaxmix.gaussians.mixture import Mixture
from jaxmix.numerics.definite import factor, product

# A column is dependent if the earlier ones leave less than this share of its variance.
_DEPENDENT = 1e-10
_JITTER = 1e-14  # keeps the map finite while a wild point dwarfs the rest
_SURPRISE = 15.0  # nats; not even 10^7 Gaussian points are then likely to hold a far one


class Position(NamedTuple):
    """The affine map between the data's units and isotropic ones."""

    centre: Array
    factor: Array
    whitening: Array
    dependent: Array
    """The first column that is constant or follows from the earlier ones, or else -1."""

    def apply(self, raw: Cloud) -> Cloud:
        return raw.moved(self.centre, self.whitening)

    def to_isotropic(self, mixture: Mixture) -> Mixture:
        return _transform(mixture.replace(means=mixture.means - self.centre[None]), self.whitening)

    def to_units(self, mixture: Mixture) -> Mixture:
        scaled = _transform(mixture, self.factor)
        return scaled.replace(means=scaled.means + self.centre[None])

    @property
    def log_volume(self) -> Array:
        """log det B, by which each unit's log density is lower in the data's units."""
        return jnp.log(jnp.diag(self.factor)).sum()


def _transform(mixture: Mixture, matrix: Array) -> Mixture:
    covariances = product(product(matrix[None], mixture.covariances), matrix.T[None])
    return mixture.replace(
        means=product(mixture.means, matrix.T),
        covariances=(covariances + covariances.swapaxes(1, 2)) / 2,
    )


def isotropic_position(raw: Cloud) -> Position:
    """The position of a cloud that `Cloud.of` made, in one pass."""
    origin = raw.heaviest()  # so that an offset costs no digits, and a constant has no variance
    totals = raw.moved(origin).totals()
    mean = totals[0, 1:] / totals[0, 0]
    covariance = totals[1:, 1:] / totals[0, 0] - jnp.outer(mean, mean)

    # Factor the correlations, so that the test for dependence ignores the columns' units.
    varies = jnp.diag(covariance) > 0
    scale = jnp.sqrt(jnp.where(varies, jnp.diag(covariance), 1.0))
    lower, inverse = factor(covariance / jnp.outer(scale, scale) + _JITTER * jnp.eye(len(mean)))
    dependent = dependent_column(lower * varies[:, None])
    return Position(origin + mean, scale[:, None] * lower, inverse / scale[None], dependent)


def dependent_column(lower: Array) -> Array:
    """The first column that follows from earlier ones, or -1, given the covariance's factor."""
    free = jnp.diag(lower) ** 2 > _DEPENDENT * jnp.sum(lower**2, axis=1)
    return jnp.where(free.all(), -1, jnp.argmin(free))


def far(d: int) -> float:
    """A χ² of d degrees exceeds this with chance below e^-15 (Laurent and Massart, 2000)."""
    return d + 2 * math.sqrt(d * _SURPRISE) + 2 * _SURPRISE


def one_gaussian(d: int) -> Mixture:
    """The best single Gaussian, in isotropic position."""
    return Mixture.unchecked(
        weights=jnp.ones(1), means=jnp.zeros((1, d)), covariances=jnp.eye(d)[None]
    )
