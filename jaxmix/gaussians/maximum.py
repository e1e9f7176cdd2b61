"""Maximum likelihood, plain or regularised: search, choose the prior, and climb on all the data."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix.gaussians.climb import Peak, climb
from jaxmix.gaussians.cloud import Cloud
from jaxmix.gaussians.em import Prior, log_odds
from jaxmix.gaussians.isotropic import Position
from jaxmix.gaussians.mixture import Mixture
from jaxmix.gaussians.outliers import unexplained
from jaxmix.gaussians.race import Peaks
from jaxmix.gaussians.search import search
from jaxmix.gaussians.shrinkage import BALANCE, confusion, shrink
from jaxmix.numerics.lanes import select
from jaxmix.numerics.quasi_newton import Stopping

_RESOLVED = 1e7  # past this many units, rounding would keep a climb from meeting its tolerance


class Settings(NamedTuple):
    """All are arrays, so that both methods and both kinds of covariance share one compilation."""

    regularized: Array
    shrunk: Array
    tied: Array
    tolerance: Array
    max_steps: Array
    floor: Array


class _Draft(NamedTuple):
    """What the last climb needs."""

    start: Peak
    prior: Prior
    shrinkage: Array
    wild: Array


def _prepare(
    cloud: Cloud, position: Position, init: Mixture | None, settings: Settings, peeled: Array
) -> _Draft:
    """Search without the suspect rows, choose the prior, and judge which rows are wild."""
    regularized, tied = settings.regularized, settings.tied
    m, d = cloud.counts.sum(), cloud.dimension
    prior = Prior(settings.floor, tied, regularized * BALANCE / m, jnp.zeros(()), jnp.eye(d))

    def attempt(state: tuple[_Draft, Array]) -> tuple[_Draft, Array]:
        suspects, left = state[0].wild, state[1]
        # In a batch, a member that is done gets no data, so that it costs nothing.
        tame = cloud.without(suspects | (left == 0))
        peaks = search(tame, position, prior, init, settings.tolerance)
        best = select(jnp.isfinite(peaks.full.value), peaks.full, peaks.tied)
        chosen = select(settings.shrunk, shrink(peaks, prior, m), (best, prior, 1.0 * tied))
        wild = regularized & unexplained(cloud, chosen[0], suspects)
        # A wild point that the search took in has bent its peaks, so it gets one more try.
        return _Draft(*chosen, wild), jnp.where(jnp.any(wild & ~suspects), left - 1, 0)

    blank = _Draft(Peaks.none(d).full, prior, jnp.zeros(()), peeled)
    return jax.lax.while_loop(lambda state: state[1] > 0, attempt, (blank, jnp.array(2)))[0]


def fit_maximum(
    cloud: Cloud, position: Position, init: Mixture | None, settings: Settings, peeled: Array
) -> tuple[Peak, dict[str, Array]]:
    """The best peak for an isotropic cloud, whose `peeled` rows are suspected of being wild."""
    start, prior, shrinkage, wild = _prepare(cloud, position, init, settings, peeled)
    prior = prior._replace(balance=prior.balance * confusion(start.mixture))
    tame = cloud.without(wild)
    tolerance = settings.tolerance / jnp.minimum(cloud.counts.sum(), _RESOLVED)
    stop = Stopping(tolerance, settings.max_steps)
    peak = climb(tame, tame.totals(), log_odds(start.forms), prior, stop, start.correction)
    return peak, {
        "steps": peak.steps,
        "shrinkage": shrinkage,
        "outliers": jnp.sum(cloud.counts * wild),
        "on_floor": peak.on_floor(prior.floor).any(),
    }
