"""Maximum likelihood, plain or regularised: search, choose the prior, and climb on all the data."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxmix.gaussians.cloud import Cloud
from jaxmix.gaussians.em import Peak, Prior, climb, log_odds
from jaxmix.gaussians.isotropic import Position
from jaxmix.gaussians.mixture import Mixture
from jaxmix.gaussians.outliers import unexplained
from jaxmix.gaussians.search import search
from jaxmix.gaussians.shrinkage import BALANCE, shrink
from jaxmix.numerics.lanes import select
from jaxmix.numerics.quasi_newton import Stopping


class Settings(NamedTuple):
    """All are arrays, so that both methods and both kinds of covariance share one compilation."""

    regularized: Array
    tied: Array
    tolerance: Array
    max_steps: Array
    floor: Array


def fit_maximum(
    cloud: Cloud, position: Position, peeled: Array, init: Mixture | None, settings: Settings
) -> tuple[Peak, dict[str, Array]]:
    """The best peak for an isotropic cloud, whose `peeled` rows are suspected of being wild."""
    regularized, tied = settings.regularized, settings.tied
    m, d = cloud.counts.sum(), cloud.dimension
    prior = Prior(settings.floor, tied, regularized * BALANCE / m, jnp.zeros(()), jnp.eye(d))
    tame = cloud.without(peeled)
    peaks = search(tame, position, prior, init, settings.tolerance)

    shrinking = regularized & ~tied
    unshrunk = select(jnp.isfinite(peaks.full.value), peaks.full, peaks.tied), prior, 1.0 * tied
    shrunk = shrink(peaks, prior, m)
    start, prior, share = select(shrinking, shrunk, unshrunk)

    wild = regularized & unexplained(cloud, start.mixture, peeled)
    tame = cloud.without(wild)
    stop = Stopping(settings.tolerance / m, settings.max_steps)
    peak = climb(tame, tame.totals(), log_odds(start.mixture), prior, stop, start.correction)
    return peak, {"steps": peak.steps, "shrinkage": share, "outliers": jnp.sum(cloud.counts * wild)}
