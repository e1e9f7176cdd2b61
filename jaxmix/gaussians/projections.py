"""The algorithm of Kalai, Moitra and Valiant: solve many nearby lines, and join them up."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmix._core.faults import check_size
from jaxmix.gaussians.cloud import Cloud
from jaxmix.gaussians.directions import most_telling
from jaxmix.gaussians.mixture import Mixture
from jaxmix.gaussians.moments import repaired
from jaxmix.gaussians.pearson import Line, hermite_sums, pearson
from jaxmix.numerics.lanes import select

MAX_DIMENSION = 30

# ε₂. Every line sees the same sample, so their errors move together and a small step costs nothing.
_NEARBY = 0.003
_DRAWS = 4


def random_basis(cloud: Cloud, seed: int) -> Array:
    """Orthonormal rows, the first of which is the random direction r.

    The Isotropic Projection Lemma says that the components will probably differ along r. Of a few
    draws, this takes the one where they differ most visibly.
    """
    d = cloud.dimension
    bases = np.linalg.qr(np.random.default_rng(seed).normal(size=(_DRAWS, d, d)))[0].mT
    moments = cloud.mean(lambda z, counts: hermite_sums(bases[:, 0] @ z, counts))
    return most_telling(jnp.asarray(bases), moments[:, 3], moments[:, 4])


def nearby_directions(d: int) -> Any:
    """In that basis, r + ε₂(e_i + e_j) for all i ≤ j, each of length 1. The first is r itself."""
    i, j = np.triu_indices(d)
    directions = np.eye(d)[0] + _NEARBY * (np.eye(d)[i] + np.eye(d)[j])
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)


def pair(line: Line, reference: Line) -> Line:
    """Order the components of `line` by their parameter distance |Δμ| + |Δσ²| to `reference`."""

    def apart(line: Line) -> Array:
        return jnp.sum(
            abs(line.means - reference.means) + abs(line.variances - reference.variances)
        )

    swapped = Line(*(field[::-1] for field in line))
    return select(apart(swapped) < apart(line), swapped, line)


def solve_linear_system(directions: Any, lines: Line) -> tuple[Array, Array]:
    """The μ and Σ of each component, from r·μ and rᵀΣr in every direction r."""
    d = directions.shape[1]
    i, j = np.triu_indices(d)
    squares = directions[:, i] * directions[:, j] * np.where(i == j, 1, 2)
    upper = (np.linalg.inv(squares) @ lines.variances).T
    covariances = jnp.zeros((2, d, d)).at[:, i, j].set(upper).at[:, j, i].set(upper)
    return lines.means.T @ np.linalg.pinv(directions).T, covariances


def fit_projections(cloud: Cloud, *, seed: int, tied: bool, floor: Array) -> Mixture:
    """Two Gaussians from d(d+1)/2 projections of an isotropic cloud."""
    d = check_size('the dimension, for method="projections",', cloud.dimension, most=MAX_DIMENSION)
    basis, directions = random_basis(cloud, seed), nearby_directions(d)
    moments = cloud.mean(lambda z, counts: hermite_sums(directions @ basis @ z, counts))
    lines = jax.vmap(functools.partial(pearson, tied=tied))(moments)
    lines = jax.vmap(pair, (0, None))(lines, Line(*(field[0] for field in lines)))
    means, covariances = solve_linear_system(directions, lines)
    weights = lines.weights.mean(0)
    return repaired(weights, means @ basis, basis.T @ covariances @ basis, tied=tied, floor=floor)
