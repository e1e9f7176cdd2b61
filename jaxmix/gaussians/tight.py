"""Starts for a tight component, which changes the low moments too little to be found by them.

Both scans look for points in excess of the best fit so far: in slabs across many directions, and in
balls around some of the points.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmix.gaussians.climb import Peak
from jaxmix.gaussians.cloud import BLOCK, Cloud
from jaxmix.gaussians.directions import unit
from jaxmix.gaussians.isotropic import Position
from jaxmix.numerics.definite import product
from jaxmix.numerics.elementary import largest, log
from jaxmix.numerics.lanes import settle
from jaxmix.numerics.quadrics import bordered, outer, total

_FAN = 24  # directions; in a plane, they blur a sheet by under 0.04 deviations
_SKEW = 1.6  # a resample doubles the variance of a count, and lengthens its upper tail by more
_PRIOR = 0.1  # units in every window, so that a lone far point makes no component
_SEEDS = 256  # a component of 1% then holds one in 92% of samples
_FINALISTS = 6
_NEIGHBOURS = 8.0  # that a seed's first ball should hold, out of a block
_TIED = 1e-12  # a squared distance that is only rounding
_WIDEST = 0.15  # variance; the moments show a wider component
_ITERATIONS = 3
_BALL_BY_CHANCE = 10.0  # nats; the best ball passes this in about 1% of Gaussian samples
_MOST_BLOCKS = 16


class Lead(NamedTuple):
    """A start, the nats that it promises, and what the best of so many would promise by chance."""

    odds: Array
    promise: Array
    by_chance: Array | float


def bin_of(y: Array, bins: int) -> Array:
    """Bins that cover the whole line, and are narrowest where a standard normal is dense."""
    return ((y / (2 + jnp.abs(y)) + 1) * bins / 2).astype(jnp.int32).clip(0, bins - 1)


def _edges(bins: int) -> np.ndarray:
    u = np.linspace(-1, 1, bins + 1).clip(0.5 / bins - 1, 1 - 0.5 / bins)
    return 2 * u / (1 - np.abs(u))  # type: ignore[no-any-return]


def bump(weight: Array, centre: Array, projection: Array, variance: Array) -> Array:
    """The log odds of a Gaussian in a subspace, against the standard one."""
    heights = jnp.log(weight / (1 - weight)) - jnp.trace(projection) * jnp.log(variance) / 2
    pull = centre / variance
    return bordered(heights - pull @ centre / 2, pull / 2, projection * (1 - 1 / variance) / 2)


def _directions(position: Position) -> Array:
    """The columns of the data, and a fan of others."""
    d = len(position.centre)
    if d == 1:
        return jnp.ones((1, 1))
    angles = np.arange(_FAN) * np.pi / _FAN
    spread = np.random.default_rng(0).normal(size=(_FAN, d))
    fan = np.column_stack([np.cos(angles), np.sin(angles)]) if d == 2 else spread
    return unit(jnp.vstack([position.factor, fan]))


def _windows(bins: Array, levels: int) -> Array:
    """The sums of two neighbouring bins, then of two neighbouring pairs, and so on."""
    sums = []
    for _ in range(levels):
        sums.append(bins[:, :-1] + bins[:, 1:])
        bins = bins[:, ::2] + bins[:, 1::2]
    return jnp.concatenate(sums, axis=1) + _PRIOR


def best_slab(cloud: Cloud, best: Peak, position: Position) -> Lead:
    """A scan of Poisson likelihood ratios, over windows of every width."""
    directions = _directions(position)
    bins = 128 if len(directions) > 1 else 256 if cloud.n_blocks == 1 else 2048
    edges, strides = _edges(bins), 2 ** np.arange(int(math.log2(bins)) - 3)
    stride, low = np.array([(s, i) for s in strides for i in range(0, bins - s, s)]).T
    high, levels = low + 2 * stride, (stride[:, None] == strides[None]) * 1.0

    def tally(z: Array, counts: Array) -> Array:
        places = bin_of(product(directions, z), bins)
        lines, empty = np.arange(len(places))[:, None], jnp.zeros((len(places), bins))
        return empty.at[lines, places].add(counts[None], mode="promise_in_bounds")

    seen = cloud.sum(tally)
    m, mixture = seen[0].sum(), best.mixture
    means = product(mixture.means, directions.T)[..., None]
    variances = jnp.tensordot(mixture.covariances, outer(directions, directions), [(1, 2)] * 2)
    heights = m * mixture.weights[:, None] / jnp.sqrt(2 * math.pi * variances)
    squares = (((edges[1:] + edges[:-1]) / 2)[None, None] - means) ** 2 / variances[..., None]
    densities = heights[..., None] * jnp.exp(-squares / 2)
    due = (densities[0] + densities[1]) * np.diff(edges)[None]

    seen, due = settle((_windows(seen, len(strides)), _windows(settle(due), len(strides))))
    ratios = settle(jnp.maximum(seen * log(seen / due) - seen + due, 0.0))
    # Resampled and rounded data are rough everywhere. The mean residual of a width measures that,
    # and is hardly moved by the one window that holds a component. It is noisy, so it counts half.
    telling = jnp.minimum(due - _PRIOR, 1.0)
    residuals = (telling * jnp.sqrt(math.pi * ratios)) @ levels / (telling @ levels)
    least = jnp.clip(jnp.vdot(cloud.counts, cloud.counts) / cloud.counts.sum(), 1.0, 2.0) ** _SKEW
    scores = jnp.where(seen > due, ratios / (jnp.maximum(residuals**2 / 2, least) @ levels.T), 0.0)

    top = largest(largest(scores := settle(scores), axis=1))
    place = jnp.arange(scores.size, dtype=jnp.int32).reshape(scores.shape)
    line, window = jnp.divmod(jnp.max(place * (scores == top)), len(low))
    r, ends = directions[line], jnp.asarray(edges[np.stack([low, high])])[:, window]
    weight = (seen - due)[line, window] / m
    odds = bump(weight, r * ends.mean(), outer(r, r), (ends[1] - ends[0]) ** 2 / 12)
    places = jnp.minimum(math.e * scores.size, m * len(directions))
    return Lead(odds, scores[line, window], jnp.log(places))


def _distances(seeds: Array, z: Array) -> Array:
    """Squared, as seeds by points. A tie is infinitely far, so that no ball closes in on one."""
    lengths = jnp.sum(seeds**2, axis=1)[:, None] + jnp.sum(z * z, axis=0)[None]
    squares = lengths - 2 * product(seeds, z)
    return jnp.where(squares > _TIED, squares, 1 / _TIED)


def _crowded(z: Array, live: Array) -> tuple[Array, Array]:
    """The seeds with most neighbours for their place, and the variances of their balls."""
    d, ranks = len(z), jnp.cumsum(live)
    picks = jnp.searchsorted(ranks, (np.arange(_SEEDS) + 0.5) / _SEEDS * ranks[-1])
    seeds = z.T[picks]
    # A ball of volume V about s holds about V φ(s) of the points. Far out that overstates it.
    volume = math.exp(2 / d * math.lgamma(1 + d / 2)) * (_NEIGHBOURS / ranks[-1]) ** (2 / d)
    radii = 2 * volume * (1 + (math.e - 1) * jnp.sum(seeds**2, axis=1) / d)
    near = jnp.maximum(1 - _distances(seeds, z) / radii[:, None], 0.0) @ live
    # With few points, neighbouring seeds are the same one.
    repeated = jnp.append(picks[1:] == picks[:-1], False)
    chosen = jax.lax.top_k(jnp.where(repeated, -1, near).astype(jnp.float32), _FINALISTS)[1]
    return seeds[chosen], radii[chosen] / (2 * d + 4)


def best_ball(cloud: Cloud) -> Lead:
    """EM for the weight and width of a round bump, at each of the most crowded seeds.

    A row counts once, since the copies that resampling makes are no sign of a cluster.
    """
    d = cloud.dimension
    rows = cloud._replace(
        counts=jnp.minimum(cloud.counts, 1.0), used=jnp.minimum(cloud.used, _MOST_BLOCKS)
    )
    z, live = rows.block(0)
    seeds, variances = _crowded(z, live)

    def step(_: int, state: tuple[Array, ...]) -> tuple[Array, ...]:
        weights, variances = state[:2]
        heights = jnp.log(weights / (1 - weights)) - d * jnp.log(variances) / 2

        def sums(z: Array, counts: Array) -> tuple[Array, ...]:
            squares, rest = _distances(seeds, z), -jnp.sum(z * z, axis=0) / 2
            odds = heights[:, None] - squares / (2 * variances[:, None]) - rest[None]
            odds = jnp.exp(jnp.minimum(odds, 600.0))
            chances = odds / (1 + odds)
            parts = chances, chances * log(squares), log(1 + odds)
            return *(part @ counts for part in parts), total(counts)

        # The mean log finds a narrow core at once, where the mean square would creep down to it.
        units, spreads, logs, m = rows.sum(sums)
        variances = jnp.exp(spreads / units) / (d - 1 + 1 / (4 * d))
        return units / m, variances, logs + m * jnp.log1p(-weights)

    start = jnp.full(_FINALISTS, _NEIGHBOURS / BLOCK), variances, jnp.zeros(_FINALISTS)
    weights, variances, gains = jax.lax.fori_loop(0, _ITERATIONS, step, start)
    gains = jnp.where(variances < _WIDEST, gains, 0.0)
    i = jnp.nanargmax(gains)
    return Lead(bump(weights[i], seeds[i], jnp.eye(d), variances[i]), gains[i], _BALL_BY_CHANCE)
