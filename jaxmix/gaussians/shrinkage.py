"""How far to pull two covariances towards a common one, judged from the data.

Freeing the covariances gains about half a nat for each new parameter even if they are equal. As in
the James-Stein estimator, the share of the gain that such noise explains is the share of their
difference to give up.
"""

import math

import jax.numpy as jnp
from jax import Array

from jaxmix.gaussians.climb import Peak
from jaxmix.gaussians.em import Prior
from jaxmix.gaussians.mixture import Mixture
from jaxmix.gaussians.race import Peaks
from jaxmix.numerics.definite import invert, traced_once
from jaxmix.numerics.lanes import select

_NARROW = 5.0  # nats of departure, which a deviation of a quarter of the common one has
_APART = 0.1  # the confusion of equal components 5 deviations apart
BALANCE = 2.0
"""Imagined units that the default gives to each component, if the two overlap."""


@traced_once
def confusion(mixture: Mixture) -> Array:
    """1 for components whose points are hard to tell apart, falling to 0 as they separate."""
    return jnp.minimum(2.5 * jnp.exp(-mixture.bhattacharyya(mixture)[0, 1]), 1.0)


def _noise(d: int) -> float:
    """The gain in nats that equal covariances seldom exceed: two deviations above its mean."""
    parameters = d * (d + 1) / 2
    return parameters / 2 + math.sqrt(2 * parameters)


def _departure(covariances: Array, target: Array) -> Array:
    """Σ_j KL(N(0, target) ‖ N(0, Σ_j))."""
    precisions, log_dets = invert(jnp.concatenate([covariances, target[None]]))
    traces = jnp.sum(precisions * target[None], axis=(1, 2))
    return jnp.sum(traces + log_dets - log_dets[-1] - len(target)) / 2


def shrink(peaks: Peaks, prior: Prior, m: Array) -> tuple[Peak, Prior, Array]:
    """The peak to go on from, its prior, and the share of the difference that is given up."""
    tied, full = peaks
    d = full.mixture.dimension
    gain = full.value - tied.value
    # Overlapping components can also trade points to suit the noise: up to as much again.
    leeway = confusion(tied.mixture) * (1 - 1 / d)
    share = 1 / jnp.fmax(gain * m / _noise(d) - leeway, 1.0)
    # Covariances that clearly differ are left alone, since even a weak pull widens a narrow one.
    share = jnp.where(share < 1, jnp.maximum(share - 0.1 / d, 0.0), 1.0)
    # That goes at once for a much narrower one, which the search may only have seen blurred.
    target = tied.mixture.covariances[0]
    departure = _departure(full.mixture.covariances, target)
    share = jnp.where((departure > _NARROW) & (gain * m > 3 * _noise(d)), 0.0, share)
    # James-Stein gains nothing on under three parameters. On a line, only overlap makes it pay.
    share *= jnp.where(confusion(full.mixture) > _APART, 1.0, float(d > 1))
    share = jnp.where(full.is_chance(m, prior.floor), 1.0, share)

    # With gain and penalty both quadratic in the difference, this strength gives up that share.
    strength = gain / departure * share / (1 - share)
    prior = prior._replace(
        tied=share == 1, shrinkage=jnp.where(share < 1, strength, 0.0), target=target
    )
    start = select(share > 0.5, tied, full)
    return start._replace(correction=select(share == 1, tied, full).correction), prior, share
