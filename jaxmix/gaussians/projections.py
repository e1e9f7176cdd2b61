"""The algorithm of Kalai, Moitra and Valiant: solve many nearby lines, and join them up."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmix._core.faults import check_size
from jaxmix.gaussians.cloud import Cloud
from jaxmix.gaussians.mixture import Mixture
from jaxmix.gaussians.moments import repaired
from jaxmix.gaussians.pearson import Line, hermite_sums, pearson
from jaxmix.numerics.lanes import select

MAX_DIMENSION = 30

# ε₂. Every line sees the same sample, so their errors move together and a small step costs nothing.
_NEARBY = 0.003


def nearby_directions(d: int, seed: int) -> Any:
    """A random direction r, then r + ε₂(e_i + e_j) for all i ≤ j, each of length 1."""
    r = np.random.default_rng(seed).normal(size=d)
    i, j = np.triu_indices(d)
    steps = np.vstack([np.zeros(d), np.eye(d)[i] + np.eye(d)[j]])
    directions = r / np.linalg.norm(r) + _NEARBY * steps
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
    upper = (np.linalg.pinv(squares) @ lines.variances).T
    covariances = jnp.zeros((2, d, d)).at[:, i, j].set(upper).at[:, j, i].set(upper)
    return (np.linalg.pinv(directions) @ lines.means).T, covariances


def fit_projections(cloud: Cloud, *, seed: int, tied: bool, floor: Array) -> Mixture:
    """Two Gaussians from 1 + d(d+1)/2 projections of an isotropic cloud."""
    d = check_size('the dimension, for method="projections",', cloud.dimension, most=MAX_DIMENSION)
    directions = nearby_directions(d, seed)
    moments = cloud.mean(lambda z, counts: hermite_sums(directions @ z, counts))
    lines = jax.vmap(functools.partial(pearson, tied=tied))(moments)
    lines = jax.vmap(pair, (0, None))(lines, Line(*(field[0] for field in lines)))
    estimates = solve_linear_system(directions, lines)
    return repaired(lines.weights.mean(0), *estimates, tied=tied, floor=floor)
