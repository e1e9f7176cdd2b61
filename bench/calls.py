"""Every public function that computes, each with a way to make its input at any size.

The inputs are drawn with NumPy, from truths that no code was tuned on.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import numpy as np

import jaxmix as jm
from bench.dice_inputs import random_dice, roll
from jaxmix import coins, dice, gaussians, numerics

COINS = coins.Mixture([0.25, 0.45, 0.3], [0.12, 0.47, 0.88])
THREE = partial(coins.fit, k=3)
N_FACES = 500


class Call(NamedTuple):
    """`function(*make(size))`. The size counts `noun`."""

    function: Callable
    make: Callable
    noun: str
    small: int
    large: int
    traceable: bool = True


def tosses(m):
    rng = np.random.default_rng(m)
    tossed = rng.integers(5, 13, m)
    return rng.binomial(tossed, rng.choice(COINS.biases, m, p=COINS.weights)), tossed


def tables(count):
    """One table of 3,000 coins tossed 9 times, or a batch of them."""
    chances = COINS.expected(1, 9).counts
    counts = np.random.default_rng(count).multinomial(3000, chances / chances.sum(), count)
    return (coins.from_counts(counts[0] if count == 1 else counts),)


def mixtures(count):
    rng = np.random.default_rng(count)
    batch = coins.Mixture(rng.dirichlet(np.ones(3), count), rng.random((count, 3)))
    return (batch[0] if count == 1 else batch,)


def two_dice():
    return random_dice(np.random.default_rng(5), N_FACES, 2, zipf=True)


def faces(m):
    return (roll(np.random.default_rng(m), two_dice(), m, 4)[0],)


def rolls(m):
    return dice.rolls(*faces(m), N_FACES), two_dice()


def two_gaussians():
    return gaussians.Mixture([0.35, 0.65], [[0, 0, 0], [2, 1, 0]], [np.eye(3), 2 * np.eye(3)])


def points(m):
    rng = np.random.default_rng(m)
    second = rng.random((m, 1)) < 0.65
    x = rng.normal(size=(m, 3)) * np.where(second, np.sqrt(2), 1) + second * [2, 1, 0]
    return gaussians.points(x), two_gaussians()


def shifted_gaussians(count):
    batch = jax.tree.map(lambda x: np.stack([x] * count), two_gaussians())
    return (batch.replace(means=np.random.default_rng(count).normal(size=(count, 2, 3))),)


def square(n):
    x = np.random.default_rng(n).normal(size=(n, n))
    return x @ x.T / n + np.eye(n)[0] * np.eye(n)[:, :1] * 3, np.arange(n) % 2


def _size(n):
    return (n,)


def _error(key, m):
    return {"error": THREE(COINS.sample(key, m, 9)).mixture.distance(COINS)}


def _on_tables(function, large):
    return Call(function, tables, "tables", 1, large)


def _on_mixtures(function):
    return Call(function, mixtures, "mixtures", 1, 10**4)


def _on_records(function):
    return Call(function, tosses, "coins", 100, 10**5)


def _on_rolls(function, large=10**5):
    return Call(function, rolls, "units", 5000, large)


def _on_points(function):
    return Call(function, points, "points", 2000, 10**5)


def _fit(function, **options):
    return lambda data, *_: function(data, **options)


def _mean(bias):
    return bias


COIN_CALLS = {
    "coins.histogram": _on_records(partial(coins.histogram, max_tosses=12)),
    "coins.fit": _on_tables(THREE, 10**4),
    "coins.fit, moments": _on_tables(partial(THREE, method="moments"), 10**4),
    "coins.fit_distribution": _on_tables(coins.fit_distribution, 100),
    **{
        f"coins.fit_distribution, {method}": _on_tables(
            partial(coins.fit_distribution, method=method), large
        )
        for method, large in [("npmle", 500), ("least_squares", 20)]
    },
    "coins.bounds": _on_tables(partial(coins.bounds, function=_mean, given=(2, 9)), 2),
    "coins.cdf_band": _on_tables(partial(coins.cdf_band, x=[0.3, 0.7]), 2),
    "coins.empirical_bayes": Call(
        partial(coins.empirical_bayes, 0), tosses, "coins", 1000, 10**5, traceable=False
    ),
    "coins.moments": _on_tables(partial(coins.moments, order=5), 10**4),
    "coins.goodness_of_fit": _on_tables(partial(coins.goodness_of_fit, mixture=COINS), 100),
    "coins.aperture_test": _on_tables(coins.aperture_test, 10**4),
    "coins: resample": _on_tables(lambda data: data.resample(0), 10**4),
    "coins: sample_like": _on_tables(partial(COINS.sample_like, 0), 10**4),
    "coins: log_likelihood": _on_tables(COINS.log_likelihood, 10**4),
    "coins: posterior": _on_tables(COINS.posterior, 10**4),
    "coins: sample": _on_mixtures(lambda x: x.sample(0, 3000, 9)),
    "coins: expected": _on_mixtures(lambda x: x.expected(3000, 9)),
    "coins: distance": _on_mixtures(COINS.distance),
    "coins: align": _on_mixtures(lambda x: x.align(COINS)),
    "coins: cdf, moment": _on_mixtures(lambda x: (x.cdf(0.5), x.moment(2))),
    "coins: posterior_mean": _on_records(COINS.posterior_mean),
    "coins: posterior_cdf": _on_records(partial(COINS.posterior_cdf, x=0.5)),
    "coins: posterior_quantile": _on_records(partial(COINS.posterior_quantile, q=0.9)),
    "coins: predictive": _on_records(COINS.predictive),
}

DICE_CALLS = {
    "dice.rolls": Call(partial(dice.rolls, n_faces=N_FACES), faces, "units", 5000, 10**5),
    "dice.from_pairs": Call(
        lambda x: dice.from_pairs(np.arange(x.size) // 4, x.ravel()),
        faces,
        "units",
        5000,
        10**5,
        False,
    ),
    "dice.from_counts": Call(
        dice.from_counts, lambda m: (rolls(m)[0].to_sparse(),), "units", 5000, 10**5, False
    ),
    "dice.fit": _on_rolls(_fit(dice.fit, k=2)),
    "dice.fit, mle": _on_rolls(_fit(dice.fit, k=2, method="mle")),
    "dice.fit, moments": _on_rolls(_fit(dice.fit, k=2, method="moments")),
    "dice.fit_segment": _on_rolls(_fit(dice.fit_segment)),
    "dice.fit_segment, buckets": _on_rolls(_fit(dice.fit_segment, k=2, method="buckets")),
    "dice: resample": _on_rolls(lambda data, _: data.resample(0)),
    "dice: sample_like": _on_rolls(lambda data, truth: truth.sample_like(0, data)),
    "dice: sample": _on_rolls(lambda data, truth: truth.sample(0, data.n_rows, 4)),
    "dice: log_likelihood": _on_rolls(lambda data, truth: truth.log_likelihood(data)),
    "dice: posterior": _on_rolls(lambda data, truth: truth.posterior(data)),
    "dice: predict": _on_rolls(lambda data, truth: truth.predict(data, 5), 10**4),
    "dice: distance": Call(
        lambda a, b: a.distance(b),
        lambda n: [random_dice(np.random.default_rng(i), n, 3) for i in (0, 1)],
        "faces",
        100,
        10**4,
    ),
}

GAUSSIAN_CALLS = {
    "gaussians.points": Call(gaussians.points, lambda m: (points(m)[0].x,), "points", 2000, 10**5),
    "gaussians.fit": _on_points(_fit(gaussians.fit)),
    **{
        f"gaussians.fit, {method}": _on_points(_fit(gaussians.fit, method=method))
        for method in ("mle", "moments", "projections")
    },
    "gaussians: resample": _on_points(lambda data, _: data.resample(0)),
    "gaussians: sample_like": _on_points(lambda data, truth: truth.sample_like(0, data)),
    "gaussians: sample": _on_points(lambda data, truth: truth.sample(0, data.n_rows)),
    "gaussians: log_likelihood": _on_points(lambda data, truth: truth.log_likelihood(data)),
    "gaussians: posterior": _on_points(lambda data, truth: truth.posterior(data)),
    "gaussians: distance": Call(
        lambda x: x.distance(two_gaussians()),
        shifted_gaussians,
        "mixtures",
        2,
        100,
    ),
}

OTHER_CALLS = {
    "jm.bootstrap": _on_tables(partial(jm.bootstrap, 0, estimator=THREE), 2),
    "jm.select_k": _on_tables(partial(jm.select_k, 0, fit=coins.fit, max_k=2), 20),
    "jm.simulate": Call(
        lambda n: jm.simulate(0, COINS, THREE, m=3000, aperture=9, n_replicates=n),
        _size,
        "replicates",
        100,
        10**4,
        False,
    ),
    "jm.sample_complexity": Call(
        lambda n: jm.sample_complexity(0, COINS, THREE, accuracy=1 / n, aperture=9).m,
        _size,
        "as 1/accuracy",
        50,
        1000,
        False,
    ),
    "jm.study": Call(
        lambda n: jm.study(0, {"m": [1e3, 1e4]}, _error, n_replicates=n).to_numpy(),
        _size,
        "replicates",
        100,
        10**4,
        False,
    ),
    "numerics.hankel, vandermonde": Call(
        lambda a, _: (numerics.hankel(a[0]), numerics.vandermonde(a[0], 6)), square, "rows", 8, 100
    ),
    "numerics.simplex_least_squares": Call(
        lambda a, _: numerics.simplex_least_squares(a, a.mean(0)), square, "rows", 4, 10
    ),
    "numerics.power_iteration": Call(numerics.power_iteration, square, "rows", 8, 100),
}

CALLS = COIN_CALLS | DICE_CALLS | GAUSSIAN_CALLS | OTHER_CALLS
