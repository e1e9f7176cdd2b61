"""Accelerated EM, from one start to a local maximum.

The climb moves the first component's share of the totals, not the parameters. Every mixture that it
visits then has the data's mean and covariance, which straightens the ridge that makes EM slow.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix.gaussians.cloud import Cloud
from jaxmix.gaussians.em import Prior, expect, log_joint_forms, maximize, penalty
from jaxmix.gaussians.mixture import Mixture
from jaxmix.numerics.definite import Inverted, invert
from jaxmix.numerics.quadrics import pack, unpack
from jaxmix.numerics.quasi_newton import Slope, Stopping, ascend

LAST_RESORT = 1e4  # nats a unit off a spike on a few points, which then wins only if alone


class Peak(NamedTuple):
    """Where a climb ended."""

    mixture: Mixture
    forms: Array
    """Its `log_joint_forms`, kept because every inversion adds a loop to compile."""
    value: Array
    """The penalised log-likelihood of one unit; -inf if there was no climb."""
    credit: Array
    """The value to compare peaks by, which is less for a spike."""
    correction: Array
    steps: Array
    converged: Array

    def beats(self, other: "Peak", margin: Array | float = 0.0) -> Array:
        """By credit. But of two spikes, the one that is tied in more directions is the truer."""
        losses = jnp.stack([self.value - self.credit, other.value - other.credit])
        spikes = jnp.all((losses > 0) & (losses < LAST_RESORT / 2))
        return jnp.where(spikes, self.value - other.value, self.credit - other.credit) > margin

    def floor_share(self, floor: Array) -> Array:
        """For each component, the floor's share of its variance, summed over its axes."""
        return (
            -2 * floor * jnp.trace(self.forms[:, 1:, 1:], axis1=1, axis2=2) / self.mixture.weights
        )

    def on_floor(self, floor: Array) -> Array:
        """For each component, whether the floor is most of its variance in some direction."""
        return self.floor_share(floor) > 0.5

    def is_spike(self, floor: Array) -> Array:
        """Whether just one component has no spread in some direction, as on tied values."""
        return self.on_floor(floor).sum() == 1

    def is_light(self, m: Array) -> Array:
        """For each component, whether it has so few points that they may lie together by chance."""
        return self.mixture.weights * m < 5 * (self.mixture.dimension + 1)

    def is_chance(self, m: Array, floor: Array) -> Array:
        """Whether a component has too few points for a covariance, or is a light spike."""
        too_few = self.mixture.weights.min() * m < self.mixture.dimension + 0.5
        return too_few | (self.is_spike(floor) & jnp.any(self.on_floor(floor) & self.is_light(m)))


def _slope(point: Array, cloud: Cloud, totals: Array, prior: Prior) -> Slope:
    """One step of EM from `point`, with the objective and its gradient there."""
    m = totals[0, 0]

    def forms(point: Array) -> tuple[Array, tuple[Array, Inverted]]:
        mixture = maximize(unpack(point), totals / m, prior)
        inverted = invert(mixture.covariances)
        return log_joint_forms(mixture, inverted), (mixture.weights, inverted)

    (first, second), derivative, (weights, inverted) = jax.linearize(forms, point, has_aux=True)
    share, softplus = expect(cloud, first - second, prior.tied)
    step = pack(share) / m - point
    value = (jnp.sum(second * totals) + softplus) / m - penalty(weights, inverted, prior)
    # The log odds are the gradient of a convex function of the point, so their Jacobian is
    # symmetric, and the objective's gradient is their change along the EM step.
    change = derivative(step)
    return Slope(value, pack((change[0] - change[1]) * (2 - jnp.eye(len(first)))), step)


def no_correction(d: int) -> Array:
    size = (d + 1) * (d + 2) // 2
    return jnp.zeros((size, size))


def climb(
    cloud: Cloud, totals: Array, odds: Array, prior: Prior, stop: Stopping, correction: Array
) -> Peak:
    """Climb from the soft split that has these log odds. `stop` speaks of one unit."""
    m = totals[0, 0]
    share = expect(cloud._replace(used=cloud.used * (stop.max_steps > 0)), odds, prior.tied)[0]
    # Follow the lighter component: the other is found by subtraction, and can spare the digits.
    start = pack(jnp.where(share[0, 0] > m / 2, totals - share, share)) / m
    top = ascend(_slope, start, correction, stop, cloud, totals, prior, compact=cloud.n_blocks == 1)
    mixture = maximize(unpack(top.point), totals / m, prior)
    forms = log_joint_forms(mixture)
    value = top.slope.value
    return Peak(mixture, forms, value, value, top.correction, top.steps, top.converged)
