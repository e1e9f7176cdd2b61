"""Estimates and intervals for each coin, which borrow strength from the others."""

from statistics import NormalDist
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax import Array

from jaxmix._core.display import shown
from jaxmix._core.entry import entry
from jaxmix._core.faults import check_level, check_size
from jaxmix._core.layouts import by_row
from jaxmix._core.sizing import bucket
from jaxmix.coins.data import Histogram
from jaxmix.coins.distribution import fit_distribution, refuse_untossed
from jaxmix.coins.grid import from_angle, to_angle
from jaxmix.coins.histograms import histogram
from jaxmix.coins.mixture import Mixture
from jaxmix.coins.strata import aperture_test, strata
from jaxmix.numerics.precision import as_float
from jaxmix.numerics.proportions import score_interval

DEPENDENCE_LEVEL = 0.01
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
    """Which prior the row has: 0 throughout, unless tosses and bias are dependent."""
    p_value: float
    """Of the test that a coin's number of tosses says nothing of its bias."""


@entry()
def _pooled(weights: Array, biases: Array, m: Array) -> Mixture:
    """The average of many fits to m coins, with neighbours merged where they are close and light.

    No resample shows a kind of coin that the data lack, so a few unseen coins may have any bias.
    """
    anywhere = from_angle((jnp.arange(_VAGUE_ATOMS) + 0.5) / _VAGUE_ATOMS)
    weights = jnp.append(
        m * weights / weights.sum(), jnp.full(_VAGUE_ATOMS, _UNSEEN / _VAGUE_ATOMS)
    )
    biases = jnp.append(biases, anywhere)
    order = jnp.argsort(biases)
    weights, biases = weights[order] / weights.sum(), biases[order]
    place = (jnp.cumsum(weights) + to_angle(biases)) / 2
    # Atoms at exactly 0 or 1 stay there, so that an interval can reach them.
    bins = (1 + place * (_POOLED_ATOMS - 2)).astype(int).clip(1, _POOLED_ATOMS - 2)
    bins = jnp.where(biases == 0, 0, jnp.where(biases == 1, _POOLED_ATOMS - 1, bins))
    mass, moment = (
        jax.ops.segment_sum(x, bins, _POOLED_ATOMS) for x in (weights, weights * biases)
    )
    return Mixture.unchecked(weights=mass, biases=jnp.where(mass > 0, moment / mass, 0).clip(0, 1))


def _priors(key: Any, data: Histogram, n_resamples: int) -> Mixture:
    """For a batch of strata, their fits and then those of resamples, in one compilation."""
    # A spike's error is all that its coins' intervals have; few resamples would understate it.
    halves = np.broadcast_to(data.counts / 2, (n_resamples, *data.counts.shape))
    drawn = data.replace(counts=halves).resample(key).counts
    return fit_distribution(data.replace(counts=np.concatenate([data.counts[None], drawn]))).mixture


def _on_its_own(prior: Mixture, m: Any, heads: Any, tosses: Any, z: float) -> Any:
    """What a long record's interval must hold if few coins resemble it; NaN where many do.

    A fit puts an atom on such a coin, and would use its tosses twice. So imagined coins are spread
    evenly around it, and their share of the posterior is its own Wilson interval.
    """
    rates = heads / np.maximum(tosses, 1)
    others = m * np.ptp(prior.cdf(np.array(score_interval(rates, tosses, z))), axis=0) - 1
    imagined = _UNSEEN_NEARBY * tosses / (tosses + _LONG) + 1e-100
    tail = scipy.special.ndtr(-z) * (1 + others.clip(0) / imagined)
    return score_interval(rates, tosses, -scipy.special.ndtri(np.where(tail < 0.5, tail, np.nan)))


def _estimates(data: Histogram, fits: Mixture, heads: Any, tosses: Any, tails: Any) -> Any:
    """Means, lows and highs. The intervals hold those of all refits and of the most spread out."""
    prior, refits = fits[0], fits[1:]
    # A resample that holds only coins with no tosses has no fit, and adds nothing.
    weights, biases = np.nan_to_num(refits.weights), np.nan_to_num(refits.biases)
    variances = np.sum(weights * biases**2, 1) - np.sum(weights * biases, 1) ** 2
    spread_out = (variances >= np.quantile(variances, 0.9))[:, None]
    ends = np.array(
        [
            _pooled(w, biases, np.asarray(data.m)).posterior_quantile(heads, tosses, tails)
            for w in (weights, weights * spread_out)
        ]
    )
    # No coin is known better than all of them together, however much their resamples agree.
    means = prior.posterior_mean(heads, tosses)
    z = NormalDist().inv_cdf(tails[1, 0])
    low, high = score_interval(means, data.counts @ data.tosses, z)
    lows, highs = zip(*ends, (low, high), _on_its_own(prior, data.m, heads, tosses, z), strict=True)
    return np.array([means, np.fmin.reduce(lows), np.fmax.reduce(highs)])


def empirical_bayes(
    key: Any,
    heads: Any,
    tosses: Any,
    counts: Any = None,
    *,
    confidence_level: float = 0.95,
    n_resamples: int | None = None,
) -> CoinEstimates:
    """Each row's posterior mean under `fit_distribution`, and an interval for its bias.

    The interval allows for error in the prior, through fits to `n_resamples` resamples of half
    the coins: by default 100, down to 20 for large tables. Where
    `aperture_test` rejects at 1%, each stratum of tosses has a prior of its own. That choice
    depends on the data, so this function cannot be traced.
    """
    check_level("confidence_level", confidence_level)
    data = histogram(heads, tosses, counts)
    if data.batch_shape:
        raise ValueError(f"heads must be one row for each coin, not a batch of {data.batch_shape}")
    refuse_untossed(data)
    if n_resamples is None:
        n_resamples = int(np.clip(_ROWS_TO_REFIT // data.n_rows, 20, 100))
    p_value = float(aperture_test(data))
    edges = strata(data) if p_value < DEPENDENCE_LEVEL else np.zeros(0)
    split = histogram(data.heads, data.tosses, data.counts, by=np.searchsorted(edges, data.tosses))
    priors = _priors(
        key, split.replace(groups=None), check_size("n_resamples", n_resamples, most=10_000)
    )

    records = np.atleast_1d(as_float(tosses, "tosses") + 1j * as_float(heads, "heads"))
    distinct, row = np.unique(records, return_inverse=True)
    stratum = np.searchsorted(edges, distinct.real)
    tails = np.array([[1 - confidence_level], [1 + confidence_level]]) / 2
    columns = np.empty((3, len(distinct)))
    for number in np.unique(stratum):
        own = stratum == number
        # Round lengths let strata share their compilations.
        padded = np.resize(distinct[own], bucket(int(own.sum())))
        found = _estimates(split[number], priors[:, number], padded.imag, padded.real, tails)
        columns[:, own] = found[:, : own.sum()]
    return CoinEstimates(columns[0, row], columns[1, row], columns[2, row], stratum[row], p_value)
