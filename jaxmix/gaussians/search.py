"""The search for the best local maximum: every start climbs on a sketch of the data."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmix.gaussians.cloud import BLOCK, Cloud
from jaxmix.gaussians.em import Peak, Prior, climb, log_odds, no_correction
from jaxmix.gaussians.isotropic import Position, one_gaussian
from jaxmix.gaussians.mixture import Mixture
from jaxmix.gaussians.starts import Starts, find_starts, given_starts
from jaxmix.numerics.definite import invert
from jaxmix.numerics.lanes import select
from jaxmix.numerics.quadrics import total
from jaxmix.numerics.quasi_newton import Stopping

_TOLERANCE = 0.01  # nats
_MAX_STEPS = 150
_ROWS_PER_DIMENSION = 200
_MOST_BLOCKS = 128


class Peaks(NamedTuple):
    """The best maxima found with one covariance and with two."""

    tied: Peak
    full: Peak


def is_spike(mixture: Mixture, m: Array, floor: Array) -> Array:
    """Whether a component sits on too few points, or on tied values, to have a covariance."""
    traces = jnp.trace(invert(mixture.covariances)[0], axis1=1, axis2=2)
    on_floor = floor * traces > mixture.weights / 2
    return (on_floor[0] != on_floor[1]) | (mixture.weights.min() * m < mixture.dimension + 0.5)


def _no_peak(d: int) -> Peak:
    halves = one_gaussian(d).with_spares(2).replace(weights=jnp.full(2, 0.5))
    lowest = jnp.array(-jnp.inf, float)
    return Peak(halves, lowest, no_correction(d), jnp.zeros((), int), jnp.array(False))


def race(cloud: Cloud, starts: Starts, prior: Prior) -> Peaks:
    """Climb from each start in turn, and last from the best tied fit with its covariances freed.

    A climb that falls far behind gives up. A spike wins only if nothing else is found.
    """
    totals = cloud.totals()
    m, d = totals[0, 0], cloud.dimension
    # Peaks of a sample move with the rest of the data, so there is no use in finding them exactly.
    tolerance, patience = (_TOLERANCE, 300.0) if cloud.used is None else (_TOLERANCE * d, 20.0)
    # The first full start is the moment estimate, the likeliest to set a pace for the others.
    odds = [starts.full[0], *starts.tied, *starts.full[1:]]
    is_tied = np.isin(np.arange(len(odds) + 1), 1 + np.arange(len(starts.tied)))
    is_last = np.arange(len(odds) + 1) == len(odds)
    entries = jnp.stack([*odds, odds[0]]), is_tied, is_last

    def run(state: tuple[Peaks, Array], entry: Any) -> tuple[tuple[Peaks, Array], None]:
        (best, spiked), (odds, is_tied, is_last) = state, entry
        pace = jnp.where(spiked, -jnp.inf, best.full.value)
        rival = jnp.where(is_tied, jnp.maximum(best.tied.value, pace - _lead(d) / m), pace)
        peak = climb(
            cloud,
            totals,
            jnp.where(is_last, log_odds(best.tied.mixture), odds),
            prior._replace(tied=is_tied),
            Stopping(tolerance / m, _MAX_STEPS * (is_tied | ~prior.tied), rival, patience),
            no_correction(d),
        )
        spike = is_spike(peak.mixture, m, prior.floor)
        better = jnp.where(spike == spiked, peak.value > best.full.value, spiked)
        better &= ~is_tied & jnp.isfinite(peak.value)
        best = Peaks(
            select(is_tied & (peak.value > best.tied.value), peak, best.tied),
            select(better, peak, best.full),
        )
        return (best, jnp.where(better, spike, spiked)), None

    nothing = Peaks(_no_peak(d), _no_peak(d)), jnp.array(True)
    return jax.lax.scan(run, nothing, entries)[0][0]


def _chance(parameters: int) -> float:
    """More nats than a search over this many idle parameters gains."""
    return 15.0 + 2 * parameters


def _lead(d: int) -> float:
    """The nats by which two covariances must beat one for the tied fit to lose all interest."""
    return 10.0 * d * (d + 1)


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
    return Cloud(
        jnp.hstack([mean - spread, mean + spread])[None, None], jnp.tile(counts / 2, (1, 2))
    )


def _first_blocks(cloud: Cloud) -> int:
    return min(cloud.n_blocks, 2 + _ROWS_PER_DIMENSION * cloud.dimension // BLOCK)


def _one_gaussian_value(cloud: Cloud) -> Array:
    totals = cloud.totals()
    log_det = invert(totals / totals[0, 0])[1]
    return -(log_det + cloud.dimension * math.log(2 * math.pi * math.e)) / 2


def _grow(cloud: Cloud, race_on: Callable[[Cloud], Peaks]) -> tuple[Peaks, Array]:
    """Race on ever larger samples, until two components stand out from chance."""
    d, most = cloud.dimension, min(cloud.n_blocks, _MOST_BLOCKS)

    def once(state: tuple[Array, Array, Peaks, Array]) -> tuple[Array, Array, Peaks, Array]:
        used = state[0]
        sample = cloud._replace(used=used)
        tied, full = peaks = race_on(sample)
        m, squares = sample.sum(lambda _, counts: (total(counts), counts @ counts))
        rows = m**2 / squares  # unequal counts make a sample worth less
        two = (tied.value - _one_gaussian_value(sample)) * rows > _chance(d + 1)
        unequal = (full.value - tied.value) * rows > _chance(d * (d + 1) // 2)
        return jnp.minimum(4 * used, most), ~(two | unequal) & (used < most), peaks, unequal

    nothing = Peaks(_no_peak(d), _no_peak(d))
    start = jnp.array(_first_blocks(cloud)), cloud.counts.sum() > 0, nothing, jnp.array(False)
    return jax.lax.while_loop(lambda state: state[1], once, start)[2:]


def _settle(cloud: Cloud, peaks: Peaks, prior: Prior, tolerance: Array, wanted: Array) -> Peaks:
    """Take the tied peak of a sample to all the data, and free its covariances there."""
    totals, d = cloud.totals(), cloud.dimension

    def run(old: Peak, is_tied: Array) -> tuple[Peak, Peak]:
        nats = jnp.where(is_tied, tolerance, 2 * _TOLERANCE * d * d)
        stop = Stopping(nats / totals[0, 0], _MAX_STEPS * (wanted & (is_tied | ~prior.tied)))
        odds = log_odds(old.mixture)
        peak = climb(cloud, totals, odds, prior._replace(tied=is_tied), stop, old.correction)
        return peak._replace(correction=no_correction(d)), peak

    both = jax.lax.scan(run, peaks.tied, np.array([True, False]))[1]
    return Peaks(jax.tree.map(lambda x: x[0], both), jax.tree.map(lambda x: x[1], both))


def search(
    cloud: Cloud, position: Position, prior: Prior, init: Mixture | None, tolerance: Array
) -> Peaks:
    """Race on the bins of a line, on all of a small cloud, or on a sample of a large one."""

    def race_on(sketch: Cloud) -> Peaks:
        if init is None:
            return race(sketch, find_starts(sketch, position), prior)
        return race(sketch, given_starts(init), prior)

    if cloud.dimension == 1:
        return race_on(_binned(cloud))
    if _first_blocks(cloud) == cloud.n_blocks:
        return race_on(cloud)
    peaks, unequal = _grow(cloud, race_on)
    # Where a sample cannot tell the covariances apart, its full peak may be fitting noise.
    return select(unequal, peaks, _settle(cloud, peaks, prior, tolerance, wanted=~unequal))
