"""How far to pull two covariances towards a common one, judged from the data.

Freeing the covariances gains about half a nat for each new parameter even if they are equal. As in
the James-Stein estimator, the share of the gain that such noise explains is the share of their
difference to give up.
"""

import jax.numpy as jnp
from jax import Array

from jaxmix.gaussians.em import Peak, Prior, departure
from jaxmix.gaussians.search import Peaks, choose, is_spike

BALANCE = 2.0
"""Imagined units that the default gives to each component."""


def _noise(d: int) -> float:
    """The gain in nats that equal covariances seldom exceed."""
    parameters = d * (d + 1) / 2
    return (parameters + 2 * (2 * parameters) ** 0.5) / 2


def shrink(peaks: Peaks, prior: Prior, m: Array) -> tuple[Peak, Prior, Array]:
    """The peak to go on from, its prior, and the share of the difference that is given up."""
    tied, full = peaks
    d = full.mixture.dimension
    gain = full.value - tied.value
    share = jnp.where(gain * m > _noise(d), _noise(d) / (gain * m), 1.0)
    # A spike on a few points is chance. One on many tied values is in the data.
    few = full.mixture.weights.min() * m < 5 * (d + 1)
    share = jnp.where(is_spike(full.mixture, m, prior.floor) & few, 1.0, share)

    # With gain and penalty both quadratic in the difference, this strength gives up that share.
    target = tied.mixture.covariances[0]
    strength = gain / departure(full.mixture.covariances, target) * share / (1 - share)
    prior = prior._replace(
        tied=share == 1, shrinkage=jnp.where(share < 1, strength, 0.0), target=target
    )
    start = choose(share > 0.5, tied, full)
    return start._replace(correction=choose(share == 1, tied, full).correction), prior, share
