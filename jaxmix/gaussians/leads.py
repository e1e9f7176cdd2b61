"""Starts that are only worth a climb if the search's answer leaves room for them."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmix.gaussians.climb import Peak
from jaxmix.gaussians.cloud import Cloud
from jaxmix.gaussians.em import log_joint_forms, log_odds
from jaxmix.gaussians.isotropic import Position, far
from jaxmix.gaussians.mixture import Mixture
from jaxmix.gaussians.search import Found, by_chance, gain_over_one, is_sampled
from jaxmix.gaussians.seldom import only_if
from jaxmix.gaussians.tight import best_ball, best_slab, bump
from jaxmix.numerics.definite import eigh
from jaxmix.numerics.quadrics import bordered, outer, total

Leads = tuple[Array, Array]
"""Stacked log odds, and whether each is worth a climb."""

_PLAIN = 0.1  # nats a unit, as two groups 3.5 deviations apart gain; no tight component hides there
_EXPLAINED = 0.03  # nats a unit, which broad components seldom gain from a tight one
_GROWTH = 4.0  # how many times its promise a rough start is trusted to gain
_SCATTERED = 12  # starts
_WEAK = 3.0  # times what chance gains: below it, maxima that fit noise are as high as the true one
_FEW_BLOCKS = 16  # more data with so little structure would take seconds, for a maximum of noise
_LOPSIDED = 10.0  # a ratio of variances


def _tight(sample: Cloud, best: Peak, position: Position, gain: Array, thorough: Array) -> Leads:
    """The slab's promise adds to the best `gain` so far, while the ball's must replace it."""
    slab = best_slab(sample, best, position)
    leads = [
        (slab.odds, (slab.promise > slab.by_chance) | thorough & (_GROWTH * slab.promise > gain))
    ]
    if sample.dimension > 1:
        ball = best_ball(sample)
        plausible = (ball.promise > ball.by_chance) | thorough
        leads.append((ball.odds, plausible & (_GROWTH * ball.promise > gain)))
    return tuple(map(jnp.stack, zip(*leads, strict=True)))  # type: ignore[return-value]


def _scattered(d: int) -> Array:
    """Small components in arbitrary places, by turns round and flat."""
    rng, starts = np.random.default_rng(0), []
    for i, offset in enumerate(np.linspace(-2.2, 2.2, _SCATTERED)):
        way = rng.normal(size=d) if d > 1 else np.ones(1)
        way /= np.linalg.norm(way)
        starts.append((offset * way, np.eye(d) if i % 2 else np.outer(way, way)))
    centres, projections = map(jnp.array, zip(*starts, strict=True))
    return jax.vmap(bump, (None, 0, 0, None))(jnp.array(0.1), centres, projections, jnp.array(0.3))


def _halves(mixture: Mixture) -> Array:
    """Each half of the narrower component, against all the rest."""
    d, narrow = mixture.dimension, jnp.argmin(jnp.trace(mixture.covariances, axis1=1, axis2=2))
    mean, covariance = mixture.means[narrow], mixture.covariances[narrow]
    values, axes = eigh(covariance)
    shift = 0.9 * jnp.sqrt(values[-1]) * axes[:, -1]
    covariances = jnp.stack([covariance - outer(shift, shift), jnp.eye(d)])

    def half(side: Array) -> Array:
        means = jnp.stack([mean + side * shift, jnp.zeros(d)])
        start = Mixture.unchecked(weights=jnp.full(2, 0.5), means=means, covariances=covariances)
        return log_odds(log_joint_forms(start))

    return jax.vmap(half)(jnp.array([-1.0, 1.0]))


def on_sample(cloud: Cloud, found: Found, position: Position, thorough: Array) -> Leads:
    """Starts for the search's sample. Only a `thorough` fit wants maxima that may be noise."""
    d, sample, best = cloud.dimension, cloud._replace(used=found.blocks), found.peaks.best()
    m = cloud.counts.sum() * found.blocks / cloud.used
    gain, chance = m * gain_over_one(best.credit, d), by_chance(d, tied=False)
    plain = m * (gain_over_one(found.peaks.tied.value, d) - _PLAIN) > chance
    scans = 1 + (d > 1)
    nothing = jnp.zeros((scans, d + 1, d + 1)), jnp.zeros(scans, bool)
    # A fit that gains much from a tight component is narrow itself, if only a blur of it.
    broad = -2 * jnp.trace(best.forms[:, 1:, 1:], axis1=1, axis2=2).min() < d + _LOPSIDED
    explained = broad & (gain > chance + _EXPLAINED * m)
    scanning = found.searched & ~explained & (thorough | ~plain)
    tight, promising = only_if(
        scanning, lambda: _tight(sample, best, position, gain, thorough), nothing
    )

    weak = thorough & (gain < _WEAK * chance) & (found.blocks <= _FEW_BLOCKS)
    # A component that covers wild points leaves the other to cover both groups.
    sizes = jnp.trace(best.mixture.covariances, axis1=1, axis2=2)
    lopsided = thorough & (sizes.max() > _LOPSIDED * sizes.min())
    odds = jnp.concatenate([tight, _scattered(d), _halves(best.mixture)])
    wanted = jnp.concatenate([promising, jnp.repeat(weak, _SCATTERED), jnp.repeat(lopsided, 2)])
    return odds, wanted & found.searched


def beyond_sample(cloud: Cloud, found: Found) -> Leads:
    """The far points, which a sample can miss. They gain at most half their squared lengths."""
    d = cloud.dimension

    def halves(z: Array, counts: Array) -> Array:
        squares = total((z * z).T)
        return total(jnp.where(squares > far(d), counts * squares / 2, 0.0))

    promise = cloud.mean(halves) if is_sampled(cloud) else 0.0
    rival = jnp.maximum(gain_over_one(found.peaks.best().credit, d), 0.0)
    outside = bordered(jnp.array(-far(d)), jnp.zeros(d), jnp.eye(d))
    return outside, found.searched & (_GROWTH * promise > rival)
