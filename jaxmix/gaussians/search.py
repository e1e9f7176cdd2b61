"""The search for the best local maximum: every start climbs on a sketch of the data."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmix.gaussians.cloud import BLOCK, Cloud
from jaxmix.gaussians.em import Peak, Prior, climb, log_odds, no_correction
from jaxmix.gaussians.isotropic import Position, one_gaussian
from jaxmix.gaussians.mixture import Mixture, count_parameters
from jaxmix.gaussians.starts import Starts, find_starts
from jaxmix.numerics.definite import invert
from jaxmix.numerics.quasi_newton import Stopping

_TOLERANCE = 0.01  # nats
_MAX_STEPS = 150
_ROWS_PER_DIMENSION = 200
_MOST_BLOCKS = 128
_DECISIVE = 3.0  # nats gained over one Gaussian, for each parameter added


class Peaks(NamedTuple):
    """The best maxima found with one covariance and with two."""

    tied: Peak
    full: Peak


def choose(condition: Array, chosen: Any, other: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), chosen, other)


def is_spike(mixture: Mixture, m: Array, floor: Array) -> Array:
    """Whether a component sits on too few points, or on tied values, to have a covariance."""
    traces = jnp.trace(invert(mixture.covariances)[0], axis1=1, axis2=2)
    on_floor = floor * traces > mixture.weights / 2
    return (on_floor[0] != on_floor[1]) | (mixture.weights.min() * m < mixture.dimension + 0.5)


def _no_peak(d: int) -> Peak:
    halves = one_gaussian(d).with_spares(2).replace(weights=jnp.full(2, 0.5))
    lowest = jnp.array(-jnp.inf, float)
    return Peak(halves, lowest, no_correction(d), jnp.zeros((), int), jnp.array(False))


def race(cloud: Cloud, starts: Starts, prior: Prior, *, tied: bool) -> Peaks:
    """Climb from each start in turn, and last from the best tied fit with its covariances freed.

    A climb that falls far behind gives up. A spike wins only if nothing else is found.
    """
    totals = cloud.totals()
    m, d = totals[0, 0], cloud.dimension
    # The first full start is the moment estimate, the likeliest to set a pace for the others.
    odds = [*starts.tied] if tied else [starts.full[0], *starts.tied, *starts.full[1:]]
    is_tied = np.isin(np.arange(len(odds) + 1), np.arange(len(starts.tied)) + (not tied))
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
            Stopping(_TOLERANCE / m, jnp.array(_MAX_STEPS), rival),
            no_correction(d),
        )
        spike = is_spike(peak.mixture, m, prior.floor)
        better = jnp.where(spike == spiked, peak.value > best.full.value, spiked)
        better &= ~is_tied & jnp.isfinite(peak.value)
        best = Peaks(
            choose(is_tied & (peak.value > best.tied.value), peak, best.tied),
            choose(better, peak, best.full),
        )
        return (best, jnp.where(better, spike, spiked)), None

    nothing = Peaks(_no_peak(d), _no_peak(d)), jnp.array(True)
    entries = jax.tree.map(lambda x: x[:-1], entries) if tied else entries
    return jax.lax.scan(run, nothing, entries)[0][0]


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
    return min(cloud.n_blocks, 1 + _ROWS_PER_DIMENSION * cloud.dimension // BLOCK + 1)


def search(
    cloud: Cloud, position: Position, prior: Prior, init: Mixture | None, *, tied: bool
) -> Peaks:
    """Race on bins of a line, or else on a sample that grows until two components stand out."""
    d = cloud.dimension

    def race_on(sketch: Cloud) -> Peaks:
        if init is None:
            return race(sketch, find_starts(sketch, position), prior, tied=tied)
        return race(sketch, Starts(*[log_odds(init)[None]] * 2), prior, tied=tied)

    if d == 1:
        return race_on(_binned(cloud))
    if _first_blocks(cloud) == cloud.n_blocks:
        return race_on(cloud)

    most = min(cloud.n_blocks, _MOST_BLOCKS)
    added = count_parameters(2, d, tied=False) - count_parameters(1, d, tied=False)

    def grow(state: tuple[Array, Array, Peaks]) -> tuple[Array, Array, Peaks]:
        sample = cloud._replace(used=state[0])
        peaks = race_on(sample)
        gain = jnp.maximum(peaks.tied.value, peaks.full.value) - _one_gaussian_value(sample)
        m, squares = sample.sum(lambda _, counts: (counts.sum(), counts @ counts))
        decisive = gain * m**2 / squares > _DECISIVE * added  # heavy rows count for less
        return jnp.minimum(4 * state[0], most), ~decisive & (state[0] < most), peaks

    start = jnp.array(_first_blocks(cloud)), cloud.counts.sum() > 0, Peaks(_no_peak(d), _no_peak(d))
    return jax.lax.while_loop(lambda state: state[1], grow, start)[2]


def _one_gaussian_value(cloud: Cloud) -> Array:
    totals = cloud.totals()
    return -(invert(totals / totals[0, 0])[1] + cloud.dimension * np.log(2 * np.pi * np.e)) / 2  # type: ignore[no-any-return]


def on_all_data(cloud: Cloud, peaks: Peaks, prior: Prior) -> Peaks:
    """Bring the peaks of a sample near enough to those of all the data to compare them."""
    d = cloud.dimension
    if d == 1 or _first_blocks(cloud) == cloud.n_blocks:
        return peaks
    totals = cloud.totals()
    m = totals[0, 0]

    def run(rival: Array, entry: tuple[Peak, Array]) -> tuple[Array, Peak]:
        old, is_tied = entry
        stop = Stopping(0.02 * d * d / m, jnp.array(_MAX_STEPS), rival)
        odds = log_odds(old.mixture)
        peak = climb(cloud, totals, odds, prior._replace(tied=is_tied), stop, old.correction)
        return peak.value - _lead(d) / m, peak

    both = jax.tree.map(lambda *xs: jnp.stack(xs), peaks.full, peaks.tied)
    both = jax.lax.scan(run, jnp.array(-jnp.inf, float), (both, np.array([False, True])))[1]
    return Peaks(*(jax.tree.map(lambda x, i=i: x[i], both) for i in (1, 0)))
