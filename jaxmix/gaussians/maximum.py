"""Maximum likelihood, plain or regularised: search, choose the prior, and climb on all the data."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix.gaussians.climb import Peak, climb, no_correction
from jaxmix.gaussians.cloud import Cloud
from jaxmix.gaussians.em import Prior, log_odds
from jaxmix.gaussians.isotropic import Position
from jaxmix.gaussians.leads import beyond_sample, on_sample
from jaxmix.gaussians.mixture import Mixture
from jaxmix.gaussians.race import MAX_STEPS, Peaks, Rules, credited
from jaxmix.gaussians.search import by_chance, gain_over_one, is_sampled, search
from jaxmix.gaussians.shrinkage import BALANCE, confusion, shrink
from jaxmix.numerics.lanes import select
from jaxmix.numerics.quasi_newton import Stopping

RESOLVED = 1e7  # past this many units, rounding would keep a climb from meeting its tolerance
# Heavy tails are no second group, yet they reward a second covariance with up to 0.2 nats a unit.
_SHAPE = 0.1  # the share of such a gain that counts as evidence
_LOOKING = 8.0  # nats by which a tight component must win, for the many places it might have been

# The climbs that follow those from `on_sample`, which are numbered below 0.
_TIED, _FULL, _FAR, _LAST = range(4)


class Settings(NamedTuple):
    """All are arrays, so that both methods and both kinds of covariance share one compilation."""

    regularized: Array
    shrunk: Array
    tied: Array
    tolerance: Array
    max_steps: Array
    floor: Array
    lifted: Array
    """Whether the floor is kept only for a component that has no spread of its own."""


class Maximum(NamedTuple):
    peak: Peak
    tied: Mixture
    """The best fit with one covariance."""
    shrinkage: Array
    evidence: Array


class _Progress(NamedTuple):
    job: Array
    peaks: Peaks
    trusted: Array
    last: Peak
    shrinkage: Array


def _evidence(peaks: Peaks, m: Array) -> Array:
    """The nats, beyond chance, that speak for two groups and not for one."""
    d = peaks.tied.mixture.dimension
    tied, full = (m * gain_over_one(peak.credit, d) for peak in peaks)
    shape = _SHAPE * (full - 2 * by_chance(d, tied=False))
    return jnp.fmax(tied - by_chance(d, tied=True), shape)


def fit_maximum(
    cloud: Cloud, position: Position, init: Mixture | None, settings: Settings
) -> Maximum:
    """The best peak for an isotropic cloud.

    One loop makes every climb after the search, since each `climb` takes seconds to compile.
    """
    m, d, tied = cloud.counts.sum(), cloud.dimension, settings.tied
    prior = Prior(
        settings.floor, tied, settings.regularized * BALANCE / m, jnp.zeros(()), jnp.eye(d)
    )
    found = search(cloud, position, prior, init)
    leads, promising = on_sample(cloud, found, position, thorough=~settings.regularized)
    outside, missed = beyond_sample(cloud, found)
    whole = sampled = cloud.totals()
    if is_sampled(cloud):
        sampled = cloud._replace(used=found.blocks * promising.any()).totals()

    def following(job: Array | int, trusted: Array) -> Array:
        again = missed | ~trusted
        wanted = jnp.append(promising, jnp.stack([again, again & ~tied, missed, True, True]))
        return jnp.argmax(wanted & (jnp.arange(len(wanted)) - len(leads) > job)) - len(leads)

    def once(old: _Progress) -> _Progress:
        job, peaks = old.job, old.peaks
        start, chosen, shrinkage = select(
            settings.shrunk, shrink(peaks, prior, m), (peaks.best(), prior, 1.0 * tied)
        )
        chosen = chosen._replace(balance=chosen.balance * confusion(start.mixture))
        is_tied, is_last, is_lead = tied | (job == _TIED), job == _LAST, job < 0
        # A full peak that barely beat the tied one on a sample may fit noise: free the tied one.
        known = log_odds(peaks.tied.forms), log_odds(select(old.trusted, *peaks[::-1]).forms)
        later = jnp.stack([*known, outside, log_odds(start.forms)])
        odds = jnp.concatenate([leads, later])[job + len(leads)]
        learned = select(job == _TIED, peaks.tied.correction, no_correction(d))

        # Rough peaks will do to choose among them, and to judge what freeing gains.
        rough = jnp.where(is_lead, Rules().tolerance, 0.02 * d * d)
        nats = jnp.where(is_last | (job == _TIED), settings.tolerance, rough)
        steps = jnp.where(is_last, settings.max_steps, MAX_STEPS) * (job <= _LAST)
        totals = select(is_lead, sampled, whole)
        rival = select(is_tied, *peaks)
        pace = jnp.where(is_lead, rival.credit, -jnp.inf)
        stop = Stopping(nats / jnp.minimum(totals[0, 0], RESOLVED), steps, pace)
        # Without the barrier, XLA lifts half of a batch's two transpositions out of this loop.
        own = jax.lax.optimization_barrier((cloud, job))[0]
        own = own._replace(used=jnp.where(is_lead, found.blocks, cloud.used))
        rules = select(is_last, chosen, prior._replace(tied=is_tied))
        peak = climb(own, totals, odds, rules, stop, select(is_last, start.correction, learned))
        peak = credited(peak, own, totals[0, 0], prior.floor, wanted=~is_tied & (job < _LAST))

        # Even "mle" gives up no sound maximum for a chance cluster that is barely higher.
        lighter = peak.is_light(totals[0, 0]).any() & ~rival.is_light(totals[0, 0]).any()
        price = is_lead * (settings.regularized | lighter) * _LOOKING / totals[0, 0]
        wins = (job == _TIED) | (job == _FULL) | (~is_last & peak.beats(rival, price))
        peaks = Peaks(
            select(wins & is_tied, peak, peaks.tied), select(wins & ~is_tied, peak, peaks.full)
        )
        trusted = old.trusted | (wins & is_lead)
        return _Progress(following(job, trusted), peaks, trusted, peak, shrinkage)

    first = following(-len(leads) - 1, found.trusted)
    start = _Progress(first, found.peaks, found.trusted, found.peaks.full, jnp.zeros(()))
    end = jax.lax.while_loop(lambda state: state.job <= _LAST, once, start)
    return Maximum(end.last, end.peaks.tied.mixture, end.shrinkage, _evidence(end.peaks, m))
