"""`coins.bounds`, against a published table and an independent solver."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, stats

from jaxmix import Status, coins

TRUTH = coins.Mixture([0.3, 0.7], [0.2137, 0.6421])
X = np.array([0.1, 0.2136, 0.2137, 0.4, 0.6421, 0.8])


def test_lord_and_cressies_table(real_coins, real_data):
    table = real_data("coins/lord_cressie_published").drop_nulls("lower")
    found = coins.bounds(real_coins("lord_cressie"), lambda bias: bias, (table["successes"], 20))
    np.testing.assert_allclose(
        [found.low, found.high], [table["lower"], table["upper"]], atol=0.003
    )


def cutting_planes(counts, grid, cost):
    """The least cost @ w under Pearson's test, by linear programs on tangents to each O²/E."""
    n = len(counts)
    expected = counts.sum() * stats.binom.pmf(np.arange(n)[:, None], n - 1, grid)
    rows, limits = [np.r_[0 * grid, np.ones(n)]], [counts.sum() + stats.chi2.ppf(0.95, n - 1)]
    at = counts
    for _ in range(25):
        rows += [*np.hstack([-((counts / at) ** 2)[:, None] * expected, -np.eye(n)])]
        limits += [*-2 * counts**2 / at]
        best = optimize.linprog(
            np.r_[cost, np.zeros(n)], rows, limits, [np.r_[1 + 0 * grid, np.zeros(n)]], [1]
        )
        at = np.maximum(expected @ best.x[:-n], counts / 2)
    return best.fun


def test_the_band_is_that_of_an_independent_solver():
    data = TRUTH.sample(0, 5000, 6)
    band = coins.cdf_band(data, X)
    grid = np.concatenate([np.linspace(0, 1, 301), X, X + 1e-12])
    low, high = (
        [sign * cutting_planes(data.counts, grid, sign * (grid <= x)) for x in X]
        for sign in (1, -1)
    )
    np.testing.assert_allclose([band.low, band.high], [low, high], atol=0.003)


@pytest.mark.parametrize(
    ("m", "aperture"), [(30, 15), (10**10, 15), (300, {1: 1, 4: 1, 7: 1}), (14, 10**5)]
)
def test_the_band_holds_the_truth(m, aperture):
    band = coins.cdf_band(TRUTH.sample(0, m, aperture), X)
    assert band.status == Status.OK
    assert np.all((band.low <= TRUTH.cdf(X) + 1e-9) & (TRUTH.cdf(X) <= band.high + 1e-9))
    assert band.low[-1] > 0.4


def test_data_that_no_mixture_fits_are_named():
    band = coins.cdf_band(coins.from_counts([0, 0, 1000, 0, 0]), X)
    assert band.status == Status.MODEL_REJECTED
    assert np.isnan(band.low).all()


def test_an_unbounded_function_has_an_infinite_bound():
    found = coins.bounds(TRUTH.sample(0, 5000, 6), jnp.log)
    assert found.low == -np.inf
    assert TRUTH.weights @ np.log(TRUTH.biases) < found.high < np.log(TRUTH.moment(1))
