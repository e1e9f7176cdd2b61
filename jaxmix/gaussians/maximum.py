"""Maximum likelihood, plain or regularised: search, choose the prior, and climb on all the data."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix.gaussians.cloud import Cloud
from jaxmix.gaussians.em import Peak, Prior, climb, log_odds
from jaxmix.gaussians.isotropic import Position
from jaxmix.gaussians.mixture import Mixture
from jaxmix.gaussians.outliers import unexplained
from jaxmix.gaussians.race import Peaks, on_floor
from jaxmix.gaussians.search import search
from jaxmix.gaussians.shrinkage import BALANCE, confusion, shrink
from jaxmix.numerics.lanes import select
from jaxmix.numerics.quasi_newton import Stopping

_RESOLVED = 1e7  # past this many units, rounding would keep a climb from meeting its tolerance


class Settings(NamedTuple):
    """All are arrays, so that both methods and both kinds of covariance share one compilation."""

    regularized: Array
    tied: Array
    tolerance: Array
    max_steps: Array
    floor: Array


class _Draft(NamedTuple):
    """What the last climb needs, and whether to search once more first."""

    start: Peak
    prior: Prior
    shrinkage: Array
    wild: Array
    again: Array
    first: Array


def fit_maximum(
    cloud: Cloud, position: Position, peeled: Array, init: Mixture | None, settings: Settings
) -> tuple[Peak, dict[str, Array]]:
    """The best peak for an isotropic cloud, whose `peeled` rows are suspected of being wild."""
    regularized, tied = settings.regularized, settings.tied
    m, d = cloud.counts.sum(), cloud.dimension
    prior = Prior(settings.floor, tied, regularized * BALANCE / m, jnp.zeros(()), jnp.eye(d))

    def prepare(state: _Draft) -> _Draft:
        suspects = state.wild
        peaks = search(
            cloud.without(suspects | ~state.again), position, prior, init, settings.tolerance
        )
        best = select(jnp.isfinite(peaks.full.value), peaks.full, peaks.tied)
        start, chosen, share = select(
            regularized & ~tied, shrink(peaks, prior, m), (best, prior, 1.0 * tied)
        )
        wild = regularized & unexplained(cloud, start.mixture, suspects)
        # A wild point that the search took in has bent its peaks, and their prior with them.
        return _Draft(
            start, chosen, share, wild, jnp.any(wild & ~suspects) & state.first, jnp.array(False)
        )

    yes = jnp.array(True)
    blank = _Draft(Peaks.none(d).full, prior, jnp.zeros(()), peeled, yes, yes)
    start, prior, share, wild, *_ = jax.lax.while_loop(lambda draft: draft.again, prepare, blank)
    prior = prior._replace(balance=prior.balance * confusion(start.mixture))
    tame = cloud.without(wild)
    stop = Stopping(settings.tolerance / jnp.minimum(m, _RESOLVED), settings.max_steps)
    peak = climb(tame, tame.totals(), log_odds(start.mixture), prior, stop, start.correction)
    return peak, {
        "steps": peak.steps,
        "shrinkage": share,
        "outliers": jnp.sum(cloud.counts * wild),
        "on_floor": on_floor(peak.mixture, prior.floor).any(),
    }
