"""The search for the best local maximum, on as small a sketch of the data as will do."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix.gaussians.cloud import BLOCK, Cloud
from jaxmix.gaussians.em import Prior
from jaxmix.gaussians.isotropic import Position
from jaxmix.gaussians.mixture import Mixture, count_parameters
from jaxmix.gaussians.race import Peaks, Rules, race
from jaxmix.gaussians.seldom import only_if
from jaxmix.gaussians.starts import find_starts, given_starts
from jaxmix.gaussians.tight import bin_of
from jaxmix.numerics.definite import invert
from jaxmix.numerics.lanes import select
from jaxmix.numerics.quadrics import total

_ROWS_PER_DIMENSION = 200
_MOST_BLOCKS = 128

_Sampling = tuple[Array, Array, Peaks, Array, Array]


class Found(NamedTuple):
    peaks: Peaks
    blocks: Array
    """Of the sample that the peaks belong to."""
    trusted: Array
    """Whether to trust the full peak. One that barely beats the tied on a sample may fit noise."""
    searched: Array
    """False if the peaks come from the user's start."""


def gain_over_one(value: Array, d: int) -> Array:
    """What a log-likelihood of one unit of isotropic data gains over that of one Gaussian."""
    return value + d * math.log(2 * math.pi * math.e) / 2


def by_chance(d: int, *, tied: Array | bool) -> Any:
    """Nats that a second Gaussian seldom gains by chance: 1.5 for each free parameter, and 5."""
    return 5 + 1.5 * (count_parameters(2, d, tied=tied) - count_parameters(1, d, tied=tied))


def _first_sample(cloud: Cloud) -> int:
    return 2 + _ROWS_PER_DIMENSION * cloud.dimension // BLOCK


def is_sampled(cloud: Cloud) -> bool:
    return cloud.dimension > 1 and _first_sample(cloud) < cloud.n_blocks


def search(cloud: Cloud, position: Position, prior: Prior, init: Mixture | None) -> Found:
    """Race on the bins of a line, on all of a small cloud, or on a sample of a large one.

    A start of the user's replaces that, if it leads to two components that are more than chance.
    A degenerate one leads nowhere, or to a saddle where both components are the same.
    """
    d, yes = cloud.dimension, jnp.array(True)
    sketch, blocks = _binned(cloud) if d == 1 else cloud, jnp.asarray(cloud.used, jnp.int32)

    def race_on(sketch: Cloud, rules: Rules) -> Peaks:
        return race(sketch, find_starts(sketch, position), prior, rules)

    def afresh() -> Found:
        if is_sampled(cloud):
            return Found(*_race_on_samples(cloud, _first_sample(cloud), race_on), yes)
        return Found(race_on(sketch, Rules()), blocks, yes, yes)

    if init is None:
        return afresh()
    given = Found(race(sketch, given_starts(init), prior, Rules()), blocks, yes, ~yes)
    best, m = given.peaks.best(), cloud.counts.sum()
    gain = gain_over_one(best.credit, d)
    sound = (gain * m > by_chance(d, tied=prior.tied)) & (
        best.value > given.peaks.tied.value - 1 / m
    )
    sound &= prior.tied | jnp.isfinite(given.peaks.full.value)
    other = only_if(~sound, afresh, given)
    return select(best.credit > other.peaks.best().credit + 1 / m, given, other)


def _binned(cloud: Cloud) -> Cloud:
    """Points on a line as two for each bin, which keep its count, mean and variance."""
    bins = 32 if cloud.n_blocks == 1 else BLOCK // 4

    def sums(z: Array, counts: Array) -> Array:
        y = z[0]
        terms = jnp.stack([counts, counts * y, counts * y * y], axis=1)
        return jnp.zeros((bins, 3)).at[bin_of(y, bins)].add(terms, mode="promise_in_bounds")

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
) -> tuple[Peaks, Array, Array]:
    """Race on ever more blocks, until the peaks stand out from what chance would give.

    Also returns how many blocks that took, and whether to trust the full peak.
    """
    d, most = cloud.dimension, jnp.minimum(cloud.used, _MOST_BLOCKS)
    # Nats that a search gains by chance: from a second mean, and from a second covariance.
    by_mean, by_covariance = 15.0 + 2 * d, 8.0 + d * (d + 1) / 2
    # The peaks of a sample will move with the rest of the data, so rough ones will do.
    rough = Rules(tolerance=0.01 * d, patience=20.0, handicap=by_covariance)

    def once(state: _Sampling) -> _Sampling:
        used = state[0]
        sample, whole = cloud._replace(used=used), used == cloud.used
        tied, full = peaks = race_on(sample, select(whole, Rules(), rough))
        m, squares = sample.sum(lambda _, counts: (total(counts), counts @ counts))
        rows = m**2 / squares  # unequal counts make a sample worth less
        freeing = (full.value - tied.value) * rows
        two = (tied.value - _one_gaussian_value(sample)) * rows > by_mean
        equal, unequal = freeing < by_covariance, freeing > 2 * by_covariance
        again = ~(two & equal | unequal) & (used < most)
        return jnp.minimum(4 * used, most), again, peaks, used, whole | ~equal

    used = jnp.minimum(first, most)
    start = used, cloud.counts.sum() > 0, Peaks.none(d), used, jnp.array(True)
    return jax.lax.while_loop(lambda state: state[1], once, start)[2:]
