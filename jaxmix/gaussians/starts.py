"""Where to start climbing. A start is a soft split of isotropic data, given by its log odds."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxmix.gaussians.cloud import Cloud
from jaxmix.gaussians.directions import first_guesses, most_telling, sharpen, unit
from jaxmix.gaussians.em import log_joint_forms, log_odds
from jaxmix.gaussians.isotropic import Position
from jaxmix.gaussians.mixture import Mixture
from jaxmix.gaussians.moments import fit_along
from jaxmix.numerics.definite import eigh
from jaxmix.numerics.quadrics import bordered

_SHARPNESS = 4.0
_TILT = 0.02  # of a sharp split: too little to change which maximum a start leads to
_BLUR = 0.02  # added to the variances of a moment estimate, whose noise can make them tiny


class Starts(NamedTuple):
    """Log odds, stacked, for fits with one covariance and with two."""

    tied: Array
    full: Array
    from_tied: bool = True
    """Whether the best tied fit is one more start for the full one."""


def _across(direction: Array, threshold: Array | float) -> Array:
    """The points beyond a plane."""
    flat = jnp.zeros((len(direction), len(direction)))
    return _SHARPNESS * bordered(-jnp.asarray(threshold, float), direction / 2, flat)


def _outside(projection: Array) -> Array:
    """The points far from the centre in a subspace: for components that differ in scale."""
    rank = jnp.trace(projection)
    return bordered(-rank, jnp.zeros(len(projection)), projection) / jnp.sqrt(rank)


def principal_axis(position: Position) -> Array:
    """The first principal component of the standardised columns, as an isotropic direction.

    Isotropic position hides that clusters stretch the data, which is the best hint in few points.
    """
    lower = unit(position.factor)
    return eigh(lower.T @ lower)[1][:, -1]


def find_starts(cloud: Cloud, position: Position) -> Starts:
    d = cloud.dimension
    splits, slabs = [], []
    if d == 1:
        best = jnp.ones(1)
        # Two equal spikes have their midpoint at κ₃/2.
        splits.append(_across(best, cloud.mean(lambda z, counts: jnp.sum(counts * z[0] ** 3)) / 2))
    else:
        axis = principal_axis(position)
        directions, k3, k4 = sharpen(cloud, jnp.vstack([first_guesses(cloud), axis]))
        best = most_telling(directions, k3, k4)
        splits += [_across(axis, 0.0), *(_across(directions[i], k3[i] / 2) for i in (0, 1))]
        slabs.append(_outside(jnp.outer(directions[2], directions[2])))

    estimate = fit_along(cloud, best, tied=False, floor=jnp.zeros(()))
    blurred = estimate.replace(covariances=estimate.covariances + _BLUR * jnp.eye(d)[None])
    full = [log_odds(log_joint_forms(blurred)), _outside(jnp.eye(d)), *slabs]
    return Starts(jnp.stack(splits), jnp.stack(full))


def given_starts(init: Mixture) -> Starts:
    """The user's mixture, as it is and with its covariances pooled.

    A slight tilt lets it slide off a saddle that symmetric data would hold it on.
    """
    tilt = _TILT * _across(unit(jnp.sqrt(1.0 + jnp.arange(init.dimension))), 0.0)
    tied, full = (log_odds(log_joint_forms(start)) + tilt for start in (init.pooled(), init))
    return Starts(tied[None], full[None], from_tied=False)
