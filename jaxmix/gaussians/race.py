"""Climbing from every start, and keeping the best local maxima."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmix.gaussians.climb import LAST_RESORT, Peak, climb, no_correction
from jaxmix.gaussians.cloud import Cloud
from jaxmix.gaussians.em import Prior, log_joint_forms, log_odds
from jaxmix.gaussians.mixture import Mixture
from jaxmix.gaussians.seldom import only_if
from jaxmix.gaussians.starts import Starts
from jaxmix.numerics.definite import product
from jaxmix.numerics.lanes import select
from jaxmix.numerics.quadrics import quadratic
from jaxmix.numerics.quasi_newton import Stopping

MAX_STEPS = 150
_TIED = 1e-26  # a variance that is only rounding
_WIDENINGS = 2.0 ** np.arange(1, 25)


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
        peak = Peak(
            halves, forms, lowest, lowest, no_correction(d), jnp.zeros((), int), jnp.array(False)
        )
        return cls(peak, peak)

    def best(self) -> Peak:
        return select(jnp.isfinite(self.full.value), self.full, self.tied)


class Rules(NamedTuple):
    """When a climb may stop. Amounts are in nats."""

    tolerance: Any = 0.01
    patience: Any = 300.0
    handicap: Any = -np.inf
    """A full fit is of interest only if it beats the tied one by this much."""


def credited(peak: Peak, cloud: Cloud, m: Array, floor: Array, *, wanted: Array) -> Peak:
    """Set the credit of a spike on tied values, whose likelihood the floor decides.

    It counts as if it were wide enough to reach a quarter as many other points as it holds. So one
    value of rounded data gains nothing, and many exact zeros among unrounded values gain much.
    """
    shares, chance = peak.floor_share(floor), peak.is_chance(m, floor)
    j = jnp.argmax(shares)

    def excess() -> Array:
        top, weight = (
            quadratic(peak.forms[j], peak.mixture.means[j][:, None]),
            peak.mixture.weights[j],
        )

        # Squaring the precision leaves only the directions that are on the floor.
        precision = -2 * peak.forms[j, 1:, 1:] * floor / weight
        across = product(precision, precision)

        def sums(z: Array, counts: Array) -> tuple[Array, Array]:
            own, other = quadratic(peak.forms[j], z), quadratic(peak.forms[1 - j], z)
            reached = (top - own)[None] < _WIDENINGS[:, None] ** 2 / 2
            offsets = product(across, z - peak.mixture.means[j][:, None])
            return reached @ (counts * (other > own)), offsets**2 @ (counts * (own > other))

        reached, squares = cloud.sum(sums)
        too_narrow = reached < jnp.minimum(weight, 1 - weight) * m / 4
        # Values a step apart stand for a deviation of 0.4 steps, and a step is at most about 2
        # deviations of the other component.
        other = -2 * jnp.sum(peak.forms[j, 1:, 1:] * peak.mixture.covariances[1 - j]) / shares[j]
        widening = jnp.minimum(jnp.sum(too_narrow) * math.log(2) - 0.5, jnp.log(other / 2) / 2)
        return weight * shares[j] * jnp.maximum(widening, 0.0) * (squares.sum() < _TIED * m)

    spike = wanted & peak.is_spike(floor) & ~chance
    loss = jnp.where(wanted & chance, LAST_RESORT, only_if(spike, excess, jnp.zeros(())))
    return peak._replace(credit=peak.value - jnp.fmin(loss, LAST_RESORT))


def race(cloud: Cloud, starts: Starts, prior: Prior, rules: Rules) -> Peaks:
    """Climb from each start in turn, and last from the best tied fit with its covariances freed.

    A climb that falls far behind gives up.
    """
    totals = cloud.totals()
    m, d = totals[0, 0], cloud.dimension
    lead = 10.0 * d * (d + 1)  # a tied fit that is this far behind will have no say in the answer

    def run(best: Peaks, entry: Any) -> tuple[Peaks, None]:
        odds, is_tied, is_last = entry
        pace = best.full.credit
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
        peak = credited(peak, cloud, m, prior.floor, wanted=~is_tied)
        best = Peaks(
            select(is_tied & (peak.value > best.tied.value), peak, best.tied),
            select(~is_tied & peak.beats(best.full), peak, best.full),
        )
        return best, None

    # The first full start is the moment estimate, the likeliest to set a pace for the others.
    given = [starts.full[0], *starts.tied, *starts.full[1:]]
    odds = jnp.stack(given + given[:1] * starts.from_tied)
    place = np.arange(len(odds))
    entries = odds, (place >= 1) & (place <= len(starts.tied)), place == len(given)
    return jax.lax.scan(run, Peaks.none(d), entries)[0]
