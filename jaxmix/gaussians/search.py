"""The search for the best local maximum, on as small a sketch of the data as will do."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix.gaussians.climb import Peak, climb, no_correction
from jaxmix.gaussians.cloud import BLOCK, Cloud
from jaxmix.gaussians.em import Prior, log_odds
from jaxmix.gaussians.isotropic import Position
from jaxmix.gaussians.mixture import Mixture
from jaxmix.gaussians.race import MAX_STEPS, Peaks, Rules, race
from jaxmix.gaussians.starts import find_starts, given_starts
from jaxmix.numerics.definite import invert
from jaxmix.numerics.lanes import select
from jaxmix.numerics.quadrics import total
from jaxmix.numerics.quasi_newton import Stopping

_ROWS_PER_DIMENSION = 200
_MOST_BLOCKS = 128


def search(
    cloud: Cloud, position: Position, prior: Prior, init: Mixture | None, tolerance: Array
) -> Peaks:
    """Race on the bins of a line, on all of a small cloud, or on a sample of a large one."""

    def race_on(sketch: Cloud, rules: Rules) -> Peaks:
        return race(sketch, find_starts(sketch, position), prior, rules)

    if init is not None:
        sketch = _binned(cloud) if cloud.dimension == 1 else cloud
        return race(sketch, given_starts(init), prior, Rules())
    if cloud.dimension == 1:
        return race_on(_binned(cloud), Rules())
    first = 2 + _ROWS_PER_DIMENSION * cloud.dimension // BLOCK
    if first >= cloud.n_blocks:
        return race_on(cloud, Rules())
    peaks, trusted = _race_on_samples(cloud, first, race_on)
    return select(trusted, peaks, _free_tied(cloud, peaks.tied, prior, tolerance, wanted=~trusted))


def _binned(cloud: Cloud) -> Cloud:
    """Points on a line as two for each bin, which keep its count, mean and variance."""
    bins = 32 if cloud.n_blocks == 1 else BLOCK // 4

    def sums(z: Array, counts: Array) -> Array:
        y = z[0]
        place = ((y / (2 + jnp.abs(y)) + 1) * bins / 2).astype(jnp.int32).clip(0, bins - 1)
        terms = jnp.stack([counts, counts * y, counts * y * y], axis=1)
        return jnp.zeros((bins, 3)).at[place].add(terms, mode="promise_in_bounds")

    counts, first, second = cloud.sum(sums).T
    mean, square = (moment / jnp.where(counts > 0, counts, 1.0) for moment in (first, second))
    spread = jnp.sqrt(jnp.maximum(square - mean**2, 0.0))
    pairs = jnp.hstack([mean - spread, mean + spread])
    return Cloud(pairs[None, None], jnp.tile(counts / 2, (1, 2)))


def _one_gaussian_value(cloud: Cloud) -> Array:
    totals = cloud.totals()
    log_det = invert(totals / totals[0, 0])[1]
    return -(log_det + cloud.dimension * math.log(2 * math.pi * math.e)) / 2


def _race_on_samples(
    cloud: Cloud, first: int, race_on: Callable[[Cloud, Rules], Peaks]
) -> tuple[Peaks, Array]:
    """Race on ever more blocks, until the peaks stand out from what chance would give.

    Also says whether to trust the full peak. If it barely beats the tied one, it may fit noise.
    """
    d, most = cloud.dimension, jnp.minimum(cloud.used, _MOST_BLOCKS)
    # Nats that a search gains by chance: from a second mean, and from a second covariance.
    by_mean, by_covariance = 15.0 + 2 * d, 8.0 + d * (d + 1) / 2
    # The peaks of a sample will move with the rest of the data, so rough ones will do.
    rough = Rules(tolerance=0.01 * d, patience=20.0, handicap=by_covariance)

    def once(state: tuple[Array, Array, Peaks, Array]) -> tuple[Array, Array, Peaks, Array]:
        used = state[0]
        sample, whole = cloud._replace(used=used), used == cloud.used
        tied, full = peaks = race_on(sample, select(whole, Rules(), rough))
        m, squares = sample.sum(lambda _, counts: (total(counts), counts @ counts))
        rows = m**2 / squares  # unequal counts make a sample worth less
        freeing = (full.value - tied.value) * rows
        two = (tied.value - _one_gaussian_value(sample)) * rows > by_mean
        equal, unequal = freeing < by_covariance, freeing > 2 * by_covariance
        again = ~(two & equal | unequal) & (used < most)
        return jnp.minimum(4 * used, most), again, peaks, whole | ~equal

    start = jnp.minimum(first, most), cloud.counts.sum() > 0, Peaks.none(d), jnp.array(True)
    return jax.lax.while_loop(lambda state: state[1], once, start)[2:]


def _free_tied(cloud: Cloud, tied: Peak, prior: Prior, tolerance: Array, *, wanted: Array) -> Peaks:
    """Take the tied peak of a sample to all the data, and free its covariances there."""
    totals, d = cloud.totals(), cloud.dimension

    def run(old: Peak, is_tied: Array) -> tuple[Peak, Peak]:
        nats = jnp.where(is_tied, tolerance, 0.02 * d * d)  # enough to judge what freeing gains
        stop = Stopping(nats / totals[0, 0], MAX_STEPS * (wanted & (is_tied | ~prior.tied)))
        odds = log_odds(old.forms)
        peak = climb(cloud, totals, odds, prior._replace(tied=is_tied), stop, old.correction)
        return peak._replace(correction=no_correction(d)), peak

    both = jax.lax.scan(run, tied, jnp.array([True, False]))[1]
    return Peaks(jax.tree.map(lambda x: x[0], both), jax.tree.map(lambda x: x[1], both))
