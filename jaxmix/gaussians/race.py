"""Climbing from every start, and keeping the best local maxima."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmix.gaussians.climb import Peak, climb, no_correction
from jaxmix.gaussians.cloud import Cloud
from jaxmix.gaussians.em import Prior, log_joint_forms, log_odds
from jaxmix.gaussians.mixture import Mixture
from jaxmix.gaussians.starts import Starts
from jaxmix.numerics.lanes import select
from jaxmix.numerics.quasi_newton import Stopping

MAX_STEPS = 150


class Peaks(NamedTuple):
    """The best maxima found with one covariance and with two."""

    tied: Peak
    full: Peak

    @classmethod
    def none(cls, d: int) -> "Peaks":
        halves = Mixture.unchecked(
            weights=np.full(2, 0.5), means=np.zeros((2, d)), covariances=np.stack([np.eye(d)] * 2)
        )
        forms = log_joint_forms(halves, (halves.covariances, jnp.zeros(2)))
        lowest = jnp.array(-jnp.inf, float)
        peak = Peak(halves, forms, lowest, no_correction(d), jnp.zeros((), int), jnp.array(False))
        return cls(peak, peak)


class Rules(NamedTuple):
    """When a climb may stop. Amounts are in nats."""

    tolerance: Any = 0.01
    patience: Any = 300.0
    handicap: Any = -np.inf
    """A full fit is of interest only if it beats the tied one by this much."""


def race(cloud: Cloud, starts: Starts, prior: Prior, rules: Rules) -> Peaks:
    """Climb from each start in turn, and last from the best tied fit with its covariances freed.

    A climb that falls far behind gives up. A spike wins only if nothing sound is found.
    """
    totals = cloud.totals()
    m, d = totals[0, 0], cloud.dimension
    lead = 10.0 * d * (d + 1)  # a tied fit that is this far behind will have no say in the answer

    def rank(full: Peak, tied: Peak) -> Array:
        """From the best: a sound peak, a heavy spike, a peak below the tied one, a light spike."""
        sound = jnp.where(full.value > tied.value - 1 / m, 4, 2)
        found = jnp.where(full.is_spike(m, prior.floor), jnp.where(full.is_light(m), 1, 3), sound)
        return found * jnp.isfinite(full.value)

    def run(best: Peaks, entry: Any) -> tuple[Peaks, None]:
        odds, is_tied, is_last = entry
        pace = jnp.where(best.full.is_spike(m, prior.floor), -jnp.inf, best.full.value)
        rival = jnp.where(
            is_tied,
            jnp.maximum(best.tied.value, pace - lead / m),
            jnp.maximum(pace, best.tied.value + rules.handicap / m),
        )
        steps = MAX_STEPS * (is_tied | ~prior.tied)
        peak = climb(
            cloud,
            totals,
            jnp.where(is_last, log_odds(best.tied.forms), odds),
            prior._replace(tied=is_tied),
            Stopping(rules.tolerance / m, steps, rival, rules.patience),
            no_correction(d),
        )
        new, old = rank(peak, best.tied), rank(best.full, best.tied)
        better = jnp.where(new == old, peak.value > best.full.value, new > old)
        best = Peaks(
            select(is_tied & (peak.value > best.tied.value), peak, best.tied),
            select(~is_tied & better, peak, best.full),
        )
        return best, None

    # The first full start is the moment estimate, the likeliest to set a pace for the others.
    given = [starts.full[0], *starts.tied, *starts.full[1:]]
    odds = jnp.stack(given + given[:1] * starts.from_tied)
    place = np.arange(len(odds))
    entries = odds, (place >= 1) & (place <= len(starts.tied)), place == len(given)
    return jax.lax.scan(run, Peaks.none(d), entries)[0]
