"""Estimates and intervals for each coin, which borrow strength from the others."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtr, ndtri

from jaxmix._core.display import shown
from jaxmix._core.entry import entry
from jaxmix._core.faults import check_level, check_size
from jaxmix._core.layouts import by_row
from jaxmix._core.records import Record, array
from jaxmix.coins.cells import Cells
from jaxmix.coins.data import Design, Histogram
from jaxmix.coins.distribution import (
    MAX_STEPS,
    attainable_tolerance,
    default_points,
    group_size,
    refuse_untossed,
)
from jaxmix.coins.drift import Drift, shifted
from jaxmix.coins.grid import from_angle, to_angle
from jaxmix.coins.histograms import histogram
from jaxmix.coins.population import PILOT_TOLERANCE, fit_prior, sketched
from jaxmix.coins.prior import Prior
from jaxmix.coins.sketch import Sketch
from jaxmix.coins.strata import aperture_test
from jaxmix.numerics.groups import in_groups
from jaxmix.numerics.precision import as_float
from jaxmix.numerics.proportions import score_interval
from jaxmix.numerics.ranking import sort_order

_POOLED_ATOMS, _VAGUE_ATOMS = 1024, 512
_UNSEEN = 2.0
_UNSEEN_NEARBY, _LONG = 8.0, 300.0  # coins around a long record, and the tosses that give half
_ROWS_TO_REFIT = 50_000


@shown(
    lambda found: ["coins.CoinEstimates", *by_row(found._replace(p_value=None), found.mean.shape)]
)
class CoinEstimates(NamedTuple):
    """`mean`, `low`, `high` and `stratum` have an entry for each row of the input."""

    mean: Any
    low: Any
    high: Any
    stratum: Any
    """Which prior the row has, from the fewest tosses up: 0 throughout, unless the prior moves."""
    p_value: float
    """Of the test that a coin's number of tosses says nothing of its bias."""


class _Records(Record):
    heads: Array = array(0)
    tosses: Array = array(0)


class _Model(NamedTuple):
    prior: Prior
    doubtful: Prior
    """On a first axis, the average of all refits and that of the most spread out."""
    drift: Drift
    m: Any
    tosses: Any


@entry()
def _sketched(data: Histogram, design: Design) -> tuple[Sketch, Drift]:
    return sketched(Cells.of(data), data.m, design)


@entry()
def _priors(sketch: Sketch, n_points: int) -> Prior:
    """Zeros for a resample that holds only coins with no tosses, which then adds nothing."""

    def solve(sketch: Sketch) -> Prior:
        tolerance = attainable_tolerance(PILOT_TOLERANCE, sketch.m)
        return fit_prior(sketch, n_points, tolerance, jnp.array(MAX_STEPS)).prior

    tossed = sketch.counts @ (sketch.heads + sketch.tails) > 0
    return in_groups(solve, tossed, sketch, size=group_size(sketch.n_rows))


def _pooled(weights: Array, biases: Array) -> Prior:
    """Ascending atoms, merged where they are close and light, and spread towards each other."""
    weights /= weights.sum()
    place = (jnp.cumsum(weights) + to_angle(biases)) / 2
    inner = weights * ((biases > 0) & (biases < 1))
    bins = (place * _POOLED_ATOMS).astype(int).clip(0, _POOLED_ATOMS - 1)
    mass, moment = (jax.ops.segment_sum(x, bins, _POOLED_ATOMS) for x in (inner, inner * biases))
    order = sort_order(mass == 0)
    mass, means = jnp.pad(mass[order], 1), jnp.where(mass > 0, moment / mass, 1)[order].clip(0, 1)
    # Atoms at exactly 0 or 1 stay there, so that an interval can reach them.
    ends = [(weights @ (biases == end))[None] for end in (0, 1)]
    masses = jnp.concatenate([ends[0], (mass[1:] + mass[:-1]) / 2, ends[1]])
    edges, none = jnp.pad(jax.lax.cummax(means), 2, constant_values=(0, 1)), jnp.zeros(0)
    return Prior(edges, none, masses, none, none)


@entry()
def _doubtful(refits: Prior, m: Array) -> Prior:
    """No resample shows a kind of coin that the data lack, so a few unseen coins may be any."""
    weights, biases = (
        jnp.hstack([refits.masses, refits.weights]),
        jnp.hstack([refits.centres, refits.spikes]),
    )
    variances = jnp.sum(weights * biases**2, 1) - jnp.sum(weights * biases, 1) ** 2
    spread_out = weights * (variances >= jnp.quantile(variances, 0.9))[:, None]
    biases = jnp.append(biases, from_angle((jnp.arange(_VAGUE_ATOMS) + 0.5) / _VAGUE_ATOMS))
    order, unseen = jnp.argsort(biases), jnp.full(_VAGUE_ATOMS, _UNSEEN / _VAGUE_ATOMS)
    both = [jnp.append(m * x / (x.sum() + 1e-300), unseen)[order] for x in (weights, spread_out)]
    return jax.vmap(_pooled, (0, None))(jnp.stack(both), biases[order])


def _on_its_own(model: _Model, record: _Records, shift: Array, z: Array) -> tuple[Array, Array]:
    """What a long record's interval must hold if few coins resemble it; NaN where many do.

    A fit puts an atom on such a coin, and would use its tosses twice. So imagined coins are spread
    evenly around it, and their share of the posterior is its own Wilson interval.
    """
    rate, tosses = record.heads / jnp.maximum(record.tosses, 1), record.tosses
    below = model.prior.below(shifted(jnp.stack(score_interval(rate, tosses, z)), -shift))[0]
    others = model.m * (below[1] - below[0]) - 1
    imagined = _UNSEEN_NEARBY * tosses / (tosses + _LONG) + 1e-100
    tail = ndtr(-z) * (1 + others.clip(0) / imagined)
    return score_interval(rate, tosses, -ndtri(jnp.where(tail < 0.5, tail, jnp.nan)))


@entry()
def _estimates(record: _Records, model: _Model, tails: Array) -> Array:
    """The mean, the ends of the interval, and the prior's shift."""
    shift = model.drift.shifts(record.tosses)
    given = functools.partial(
        Prior.given,
        heads=record.heads,
        tails=record.tosses - record.heads,
        shift=shift,
        unseen=1 / model.m,
    )
    posterior = given(model.prior)
    mean, z = posterior.chances @ posterior.biases, ndtri(tails[1])
    ends = jax.vmap(lambda prior: prior.quantiles(given(prior), tails, shift))(model.doubtful)
    # No coin is known better than all of them together, however much their resamples agree.
    others = jnp.array(
        [score_interval(mean, model.tosses, z), _on_its_own(model, record, shift, z)]
    )
    lows, highs = jnp.vstack([ends, others]).T
    return jnp.stack([mean, jnp.nanmin(lows), jnp.nanmax(highs), shift])


def _model(key: Any, data: Histogram, n_resamples: int | None) -> _Model:
    sketch, drift = _sketched(data, data.design)
    seen = np.flatnonzero(sketch.counts)
    sketch = sketch.map_rows(lambda x, _: x[seen])
    if n_resamples is None:
        n_resamples = int(np.clip(_ROWS_TO_REFIT // data.n_rows, 20, 100))
    shape = check_size("n_resamples", n_resamples, most=10_000), sketch.n_rows
    # A spike's error is all that its coins' intervals have; few resamples would understate it.
    drawn = sketch.replace(counts=np.broadcast_to(sketch.counts / 2, shape)).resample(key).counts
    priors = _priors(sketch.replace(counts=np.vstack([sketch.counts, drawn])), default_points(data))
    prior, refits = (jax.tree.map(lambda x, i=i: x[i], priors) for i in (0, slice(1, None)))
    m, order = np.asarray(data.m), np.argsort(prior.spikes)
    prior = prior._replace(spikes=prior.spikes[order], weights=prior.weights[order])
    return _Model(prior, _doubtful(refits, m), drift, m, np.asarray(data.counts @ data.tosses))


def empirical_bayes(
    key: Any,
    heads: Any,
    tosses: Any,
    counts: Any = None,
    *,
    confidence_level: float = 0.95,
    n_resamples: int | None = None,
) -> CoinEstimates:
    """Each row's posterior mean, and an interval for its bias, in the order given.

    The prior is that of `fit_distribution`, and moves with the number of tosses where the data
    show that it should. The interval allows for error in it, through fits to `n_resamples`
    resamples of half the coins: by default 100, down to 20 for large tables. This function cannot
    be traced.
    """
    check_level("confidence_level", confidence_level)
    data = histogram(heads, tosses, counts)
    if data.batch_shape:
        raise ValueError(f"heads must be one row for each coin, not a batch of {data.batch_shape}")
    refuse_untossed(data)
    p_value, model = float(aperture_test(data)), _model(key, data, n_resamples)

    heads, tosses = (as_float(x, "heads").astype(np.int64) for x in (heads, tosses))
    distinct, row = np.unique(np.atleast_1d((tosses << 32) + heads), return_inverse=True)
    records = _Records(distinct % 2**32 * 1.0, (distinct >> 32) * 1.0)
    tails = np.array([1 - confidence_level, 1 + confidence_level]) / 2
    mean, low, high, shifts = _estimates(records, model, tails).T
    stratum = np.cumsum(np.diff(shifts, prepend=shifts[0]) != 0)
    return CoinEstimates(mean[row], low[row], high[row], stratum[row], p_value)
