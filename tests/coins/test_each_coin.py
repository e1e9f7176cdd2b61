"""Estimates for each coin, and the model of drift and length that they share with the fit."""

import numpy as np
import pytest
from scipy import special, stats

from jaxmix import Status, coins

pytestmark = pytest.mark.usefixtures("optimized")


def squared_error(estimates, biases):
    return np.mean((estimates - biases) ** 2)


def test_intervals_cover_even_on_spikes():
    rng = np.random.default_rng(0)
    for biases in (
        rng.beta(2, 5, 1000),
        rng.choice([0.1, 0.45, 0.85], 1000, p=[0.3, 0.3, 0.4]),
        rng.beta(5, 2, 1000) * (rng.random(1000) < 0.7),
    ):
        found = coins.empirical_bayes(0, rng.binomial(15, biases), 15)
        assert np.mean((found.low <= biases) & (biases <= found.high)) >= 0.93


@pytest.mark.parametrize(("m", "a", "b"), [(1, 4, 6), (8, 4, 6), (20, 1, 199)])
def test_intervals_cover_among_few_coins_and_for_rare_heads(m, a, b):
    rng, covered = np.random.default_rng(m), []
    for biases in rng.beta(a, b, (20, m)):
        found = coins.empirical_bayes(0, rng.binomial(10, biases), 10, n_resamples=20)
        covered.append((found.low <= biases) & (biases <= found.high))
    assert np.mean(covered) >= 0.9


@pytest.mark.parametrize("middle", [0.2, 0.8])
def test_the_prior_moves_where_tosses_depend_on_bias(middle):
    rng = np.random.default_rng(0)
    tosses = rng.choice([0, 1, 3, 8], 4000)
    biases = np.select([tosses == 3, tosses == 8], [middle, 0.6], 0.2)
    found = coins.empirical_bayes(0, rng.binomial(tosses, biases), tosses, n_resamples=20)
    assert found.p_value < 1e-10
    np.testing.assert_array_equal(found.stratum, np.searchsorted([1, 3], tosses))
    assert squared_error(found.mean, biases) < 0.02**2


def test_a_long_record_with_no_neighbour_has_its_own_interval():
    heads = np.array([5_100, 12_000, 21_500, 33_000, 47_210, 61_000, 74_000, 90_000])
    found = coins.empirical_bayes(0, heads, 100_000, n_resamples=20)
    low, high = stats.beta.ppf([[0.025], [0.975]], heads + 0.5, 100_000.5 - heads)
    np.testing.assert_allclose(found.high - found.low, high - low, rtol=0.15)


def test_single_ratings_borrow_from_the_long_records(real_data):
    _, heads, tosses, later, tries = real_data("coins/movielens_likes").to_numpy().T
    rates = coins.empirical_bayes(0, heads, tosses, n_resamples=1).mean
    assert -(later @ np.log(rates) + (tries - later) @ np.log1p(-rates)) / tries.sum() < 0.6395
    assert rates[(heads == 1) & (tosses == 1)] == pytest.approx(0.488, abs=0.05)


def test_the_distribution_is_that_of_the_coins_and_not_of_their_tosses():
    rng = np.random.default_rng(0)
    tosses = np.exp(rng.uniform(0, np.log(3000), 2000)).astype(int)
    biases = special.expit(-2 + 0.4 * np.log(tosses) + rng.normal(0, 0.3, 2000))
    data = coins.histogram(rng.binomial(tosses, biases), tosses)
    fit = coins.fit_distribution(data)
    assert stats.wasserstein_distance(fit.mixture.biases, biases, fit.mixture.weights) < 0.01
    assert fit.log_likelihood == pytest.approx(fit.mixture.log_likelihood(data), abs=1e-6)


@pytest.mark.parametrize("tosses", [10**6, 10**9])
def test_long_records_lose_nothing_to_the_prior(tosses):
    rng = np.random.default_rng(0)
    biases = rng.beta(2, 5, 1000)
    heads = rng.binomial(tosses, biases)
    found = coins.empirical_bayes(0, heads, tosses, n_resamples=2)
    limit = 1.01 * squared_error(heads / tosses, biases)
    assert squared_error(found.mean, biases) < limit
    assert 0.93 < np.mean((found.low <= biases) & (biases <= found.high)) < 0.97
    if tosses == 10**9:
        fit = coins.fit_distribution(coins.histogram(heads, tosses))
        assert fit.status == Status.OK
        assert squared_error(fit.mixture.posterior_mean(heads, tosses), biases) < limit


def test_many_distinct_records_get_nearly_the_oracles_estimates():
    rng = np.random.default_rng(0)
    biases, tosses = rng.beta(2, 30, 30_000), np.ceil(rng.lognormal(6, 2, 30_000)).astype(int)
    heads = rng.binomial(tosses, biases)
    found = coins.empirical_bayes(0, heads, tosses, n_resamples=2)
    assert not found.stratum.any()
    oracle = (heads + 2) / (tosses + 32)
    assert squared_error(found.mean, oracle) < 0.002 * squared_error(oracle, biases)
