"""The two steps of EM for two Gaussians, and their acceleration to a local maximum.

The log odds of the first component is a quadratic function of z, and the totals of both components
are known. So a pass needs one quadratic and one matrix of sums, and the state of EM is that matrix:
the first component's share of the totals. In these terms every mixture visited has the data's mean
and covariance, which straightens the ridge that makes EM slow.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix.gaussians.cloud import Cloud
from jaxmix.gaussians.mixture import Mixture
from jaxmix.numerics.definite import invert, product
from jaxmix.numerics.elementary import log
from jaxmix.numerics.quadrics import bordered, gram, outer, pack, quadratic, total, unpack
from jaxmix.numerics.quasi_newton import Slope, Stopping, ascend


class Prior(NamedTuple):
    """What is added to the data. Strengths are shares of the number of units."""

    floor: Array
    """Each component's scatter gains this multiple of the data's."""
    tied: Array
    balance: Array
    """Imagined units that pull the weights towards ½."""
    shrinkage: Array
    """Imagined units that pull each covariance towards `target`."""
    target: Array


class Peak(NamedTuple):
    """Where a climb ended."""

    mixture: Mixture
    value: Array
    """The penalised log-likelihood of one unit; -inf if there was no climb."""
    correction: Array
    steps: Array
    converged: Array


def log_joint_forms(mixture: Mixture) -> Array:
    """log w_j N(z; μ_j, Σ_j) for each component, as quadratic functions of z."""
    precisions, log_dets = invert(mixture.covariances)
    pull = product(precisions, mixture.means[..., None])[..., 0]
    constant = jnp.sum(pull * mixture.means, -1) + mixture.dimension * math.log(2 * math.pi)
    # The fast logarithm has no derivative, and the weights need one.
    log_weights = invert(mixture.weights[:, None, None])[1]
    return bordered(log_weights - (constant + log_dets) / 2, pull / 2, -precisions / 2)


def log_odds(mixture: Mixture) -> Array:
    first, second = log_joint_forms(mixture)
    return first - second  # type: ignore[no-any-return]


def _logistic(t: Array) -> tuple[Array, Array]:
    """1 / (1 + e^-t) and log(1 + e^t), from one exponential."""
    small = jnp.exp(-jnp.abs(t))
    return jnp.where(t > 0, 1.0, small) / (1 + small), jnp.maximum(t, 0.0) + log(1 + small)


def expect(cloud: Cloud, odds: Array, tied: Array) -> tuple[Array, Array]:
    """The E-step: the first component's share of the totals, and Σ count × log(1 + odds)."""

    def curved(z: Array, counts: Array) -> tuple[Array, Array]:
        chance, softplus = _logistic(quadratic(odds, z))
        return gram(z, counts * chance), total(counts * softplus)

    def flat(z: Array, counts: Array) -> tuple[Array, Array]:
        """With one covariance the odds are linear, and no share of the second moments matters."""
        chance, softplus = _logistic(odds[0, 0] + 2 * odds[0, 1:] @ z)
        share = bordered(counts @ chance, z @ (counts * chance), jnp.zeros_like(odds[1:, 1:]))
        return share, total(counts * softplus)

    if cloud.n_blocks == 1 or cloud.dimension == 1:  # too little to gain for a second branch
        return cloud.sum(curved)
    return jax.lax.cond(tied, lambda: cloud.sum(flat), lambda: cloud.sum(curved))  # type: ignore[no-any-return]


def maximize(first: Array, totals: Array, prior: Prior) -> Mixture:
    """The M-step, from the first component's share of the totals of one unit."""
    sums = jnp.stack([first, totals - first])
    shares = jnp.where(sums[:, 0, 0] > 0, sums[:, 0, 0], jnp.nan)
    means = sums[:, 0, 1:] / shares[:, None]
    scatter = sums[:, 1:, 1:] - outer(sums[:, 0, 1:], means)
    scatter += prior.floor * jnp.eye(len(prior.target))[None]
    own = (scatter + prior.shrinkage * prior.target[None]) / (shares + prior.shrinkage)[
        :, None, None
    ]
    return Mixture.unchecked(
        weights=(shares + prior.balance) / (1 + 2 * prior.balance),
        means=means,
        covariances=jnp.where(prior.tied, (scatter[0] + scatter[1])[None], own),
    )


def departure(covariances: Array, target: Array) -> Array:
    """Σ_j KL(N(0, target) ‖ N(0, Σ_j))."""
    precisions, log_dets = invert(covariances)
    traces = jnp.sum(precisions * target[None], axis=(1, 2))
    return jnp.sum(traces + log_dets - invert(target)[1] - len(target)) / 2


def penalty(mixture: Mixture, prior: Prior) -> Array:
    """Minus the log prior, for which `maximize` is exact."""
    traces = jnp.trace(invert(mixture.covariances)[0], axis1=1, axis2=2)
    return (
        prior.floor * traces.sum() / 2
        - prior.balance * log(4 * mixture.weights[0] * mixture.weights[1])
        + prior.shrinkage * departure(mixture.covariances, prior.target)
    )


def log_likelihood(cloud: Cloud, mixture: Mixture) -> Array:
    """Of one or two components, in the cloud's coordinates."""
    live = jnp.maximum(mixture.with_spares(2).weights, 1e-300)
    first, second = log_joint_forms(mixture.with_spares(2).replace(weights=live))

    def sums(z: Array, counts: Array) -> Array:
        a, b = quadratic(first, z), quadratic(second, z)
        rows = jnp.maximum(a, b) + _logistic(-jnp.abs(a - b))[1]
        return total(jnp.where(counts > 0, counts * rows, 0.0))

    return cloud.sum(sums)


def _slope(point: Array, cloud: Cloud, totals: Array, prior: Prior) -> Slope:
    """One step of EM from `point`, with the objective and its gradient there."""
    m = totals[0, 0]

    def forms(point: Array) -> tuple[Array, Mixture]:
        mixture = maximize(unpack(point), totals / m, prior)
        return log_joint_forms(mixture), mixture

    (first, second), derivative, mixture = jax.linearize(forms, point, has_aux=True)
    share, softplus = expect(cloud, first - second, prior.tied)
    step = pack(share) / m - point
    value = (jnp.sum(second * totals) + softplus) / m - penalty(mixture, prior)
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
    share = jax.lax.cond(
        stop.max_steps > 0, lambda: expect(cloud, odds, prior.tied)[0], lambda: totals / 2
    )
    # Follow the lighter component: the other is found by subtraction, and can spare the digits.
    start = pack(jnp.where(share[0, 0] > m / 2, totals - share, share)) / m
    top = ascend(_slope, start, correction, stop, cloud, totals, prior, compact=cloud.n_blocks == 1)
    mixture = maximize(unpack(top.point), totals / m, prior)
    return Peak(mixture, top.slope.value, top.correction, top.steps, top.converged)
