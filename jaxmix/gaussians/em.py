"""The two steps of EM for two Gaussians, and the objective that they raise.

The log odds of the first component is a quadratic function of z, and the totals of both components
together are known. So a pass needs just one quadratic and one matrix of sums.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix.gaussians.cloud import Cloud
from jaxmix.gaussians.mixture import Mixture
from jaxmix.numerics.definite import Inverted, invert, product, traced_once
from jaxmix.numerics.elementary import log
from jaxmix.numerics.quadrics import bordered, gram, outer, quadratic, total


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


@traced_once
def log_joint_forms(mixture: Mixture, inverted: Inverted | None = None) -> Array:
    """log w_j N(z; μ_j, Σ_j) for each component, as quadratic functions of z."""
    precisions, log_dets = inverted or invert(mixture.covariances)
    pull = product(precisions, mixture.means[..., None])[..., 0]
    constant = jnp.sum(pull * mixture.means, -1) + mixture.dimension * math.log(2 * math.pi)
    # As determinants, the weights get the fast logarithm together with a derivative.
    log_weights = invert(mixture.weights[:, None, None])[1]
    return bordered(log_weights - (constant + log_dets) / 2, pull / 2, -precisions / 2)


def log_odds(forms: Array) -> Array:
    return forms[0] - forms[1]


@traced_once
def _logistic(t: Array) -> tuple[Array, Array]:
    """1 / (1 + e^-t) and log(1 + e^t), from one exponential."""
    small = jnp.exp(-jnp.abs(t))
    return jnp.where(t > 0, 1.0, small) / (1 + small), jnp.maximum(t, 0.0) + log(1 + small)


def log_sum(a: Array, b: Array) -> Array:
    """log(e^a + e^b)."""
    return jnp.maximum(a, b) + _logistic(-jnp.abs(a - b))[1]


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


@traced_once
def maximize(first: Array, totals: Array, prior: Prior) -> Mixture:
    """The M-step, from the first component's share of the totals of one unit."""
    sums = jnp.stack([first, totals - first])
    shares = jnp.where(sums[:, 0, 0] > 0, sums[:, 0, 0], jnp.nan)
    means = sums[:, 0, 1:] / shares[:, None]
    scatter = sums[:, 1:, 1:] - outer(sums[:, 0, 1:], means)
    scatter += prior.floor * jnp.eye(len(prior.target))[None]
    pulled = scatter + prior.shrinkage * prior.target[None]
    own = pulled / (shares + prior.shrinkage)[:, None, None]
    return Mixture.unchecked(
        weights=(shares + prior.balance) / (1 + 2 * prior.balance),
        means=means,
        covariances=jnp.where(prior.tied, (scatter[0] + scatter[1])[None], own),
    )


@traced_once
def penalty(weights: Array, inverted: Inverted, prior: Prior) -> Array:
    """Minus the log prior up to a constant, for which `maximize` is exact."""
    precisions, log_dets = inverted
    imagined = prior.floor * jnp.eye(len(prior.target)) + prior.shrinkage * prior.target
    spread = jnp.sum(precisions * imagined[None]) + prior.shrinkage * log_dets.sum()
    return spread / 2 - prior.balance * log(4 * weights[0] * weights[1])


def log_likelihood(cloud: Cloud, mixture: Mixture) -> Array:
    """Of one or two components, in the cloud's coordinates."""
    two = mixture if mixture.k == 2 else mixture.with_spares(2)
    first, second = log_joint_forms(two.replace(weights=jnp.maximum(two.weights, 1e-300)))

    def sums(z: Array, counts: Array) -> Array:
        rows = log_sum(quadratic(first, z), quadratic(second, z))
        return total(jnp.where(counts > 0, counts * rows, 0.0))

    return cloud.sum(sums)
