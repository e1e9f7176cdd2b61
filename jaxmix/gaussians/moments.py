"""The method of moments in d dimensions: Pearson along one direction, then a linear lift.

For y = r·z and any polynomial h, Stein's identity gives, with c_j = Σ_j r and E_j along the line,

    E[z h(y)]   = Σ_j w_j (μ_j E_j[h] + c_j E_j[h'])
    E[zzᵀ h(y)] = Σ_j w_j ((Σ_j + μ_j μ_jᵀ) E_j[h] + (μ_j c_jᵀ + c_j μ_jᵀ) E_j[h']
                           + c_j c_jᵀ E_j[h''])

Once the line is solved these are linear in the rest, so no components have to be paired.
"""

import jax.numpy as jnp
from jax import Array

from jaxmix.gaussians.cloud import Cloud
from jaxmix.gaussians.directions import first_guesses, most_telling, sharpen
from jaxmix.gaussians.isotropic import one_gaussian
from jaxmix.gaussians.mixture import Mixture
from jaxmix.gaussians.pearson import Line, hermite, hermite_sums, pearson
from jaxmix.numerics.definite import make_definite, product, solve
from jaxmix.numerics.lanes import select
from jaxmix.numerics.quadrics import gram, outer


def fit_moments(cloud: Cloud, *, tied: bool, floor: Array) -> Mixture:
    """Two Gaussians with the moments of an isotropic cloud."""
    if cloud.dimension == 1:
        return fit_along(cloud, jnp.ones(1), tied=tied, floor=floor)
    direction = most_telling(*sharpen(cloud, first_guesses(cloud)))
    return fit_along(cloud, direction, tied=tied, floor=floor)


def fit_along(cloud: Cloud, direction: Array, *, tied: bool, floor: Array) -> Mixture:
    """Solve the line along `direction` and lift it, from one pass over the data."""
    if cloud.dimension == 1:
        line = pearson(cloud.mean(lambda z, counts: hermite_sums(z[0], counts)), tied=tied)
        variances = jnp.maximum(line.variances, floor)[:, None, None]
        return Mixture.unchecked(
            weights=line.weights, means=line.means[:, None], covariances=variances
        )

    def sums(z: Array, counts: Array) -> tuple[Array, Array]:
        y = direction @ z
        grams = [gram(z, counts * h) for h in hermite(y, order=2)]
        return hermite_sums(y, counts), jnp.stack(grams)

    moments, mixed = cloud.mean(sums)
    line = pearson(moments, tied=tied)
    return repaired(line.weights, *_lift(line, direction, mixed), tied=tied, floor=floor)


def _lift(line: Line, direction: Array, mixed: Array) -> tuple[Array, Array]:
    """Means and covariances, given `mixed[n]` = E[uuᵀ He_n(y)] for u = (1, z) and n = 0, 1, 2."""
    # value[n, j] = w_j E_j[He_n], and He_n' = n He_(n-1).
    value = jnp.stack(hermite(line.means, line.variances, order=3)) * line.weights[None]
    slope = jnp.arange(4.0)[:, None] * jnp.roll(value, 1, axis=0)
    bend = jnp.arange(4.0)[:, None] * jnp.roll(slope, 1, axis=0)

    third = mixed[2, 1:, 1:] @ direction - 2 * mixed[1, 0, 1:]  # He_3 = y He_2 - 2 He_1
    first_order = jnp.concatenate([mixed[:, 0, 1:], third[None]])
    means, c = jnp.split(solve(jnp.hstack([value, slope]), first_order), 2)

    def weigh(table: Array, matrices: Array) -> Array:
        return jnp.tensordot(table[:3], matrices, 1)

    known = weigh(value, outer(means, means)) + weigh(bend, outer(c, c))
    known += weigh(slope, outer(means, c) + outer(c, means))
    # Three equations for two covariances: He_1 tells them apart if the means differ, else He_2.
    return means, jnp.tensordot(_left_inverse(value[:3]), mixed[:, 1:, 1:] - known, 1)


def _left_inverse(value: Array) -> Array:
    """Keep the equation for He_0 exact, and join the others by what each says of the difference."""
    contrast = value[:, 0] / value[0, 0] - value[:, 1] / value[0, 1]
    combine = jnp.stack([jnp.array([1.0, 0.0, 0.0]), contrast * jnp.array([0.0, 1.0, 0.5])])
    (a, b), (c, d) = product(combine, value)
    determinant: Array = a * d - b * c
    return product(jnp.array([[d, -b], [-c, a]]), combine) / determinant


def repaired(
    weights: Array, means: Array, covariances: Array, *, tied: bool, floor: Array
) -> Mixture:
    """A valid mixture from moment estimates; one Gaussian where they found no second."""
    two = jnp.all(weights > 0) & jnp.isfinite(covariances).all()
    found = Mixture.unchecked(weights=weights, means=means, covariances=covariances)
    mixture = select(
        two, found.pooled() if tied else found, one_gaussian(means.shape[1]).with_spares(2)
    )
    return mixture.replace(covariances=make_definite(mixture.covariances, floor))
