"""`coins.fit`, against exact statistics, published fits and an independent optimiser."""

import numpy as np
import pytest
from scipy import optimize, special, stats

from bench.coins_optimum import shortfall
from bench.worlds import coins as worlds
from jaxmix import Status, coins

pytestmark = pytest.mark.usefixtures("optimized")

METHODS = ["mle", "moments"]


@pytest.mark.parametrize(("k", "error"), [(1, 1e-8), (2, 1e-8), (3, 1e-8), (6, 1e-8), (8, 1e-5)])
def test_exact_statistics_give_back_the_spikes(k, error):
    truth = coins.Mixture(np.full(k, 1 / k), (np.arange(k) + 0.5) / k)
    fit = coins.fit(truth.expected(10_000, 2 * k - 1), k, method="moments")
    np.testing.assert_allclose(fit.mixture.biases, truth.biases, atol=error, rtol=0)
    np.testing.assert_allclose(fit.mixture.weights, truth.weights, atol=error, rtol=0)


def test_moments_are_unbiased_for_unequal_apertures():
    truth = coins.Mixture([0.3, 0.7], [0.1, 0.8])
    found = coins.moments(truth.expected(100, {1: 5, 3: 1, 7: 1}), 3)
    np.testing.assert_allclose(found, truth.moment(np.arange(4)), 1e-12)


def test_moments_of_no_mixture_follow_the_papers_steps():
    for seed in range(12):
        data = coins.Mixture([0.3, 0.4, 0.3], [0.4, 0.5, 0.6]).sample(seed, 1000, 5)
        g = coins.moments(data, 5)
        polynomial = np.linalg.solve([g[i : i + 3] for i in range(3)], -g[3:])
        biases = np.roots([1, *polynomial[::-1]]).real.clip(0, 1)
        system = np.vstack([np.vander(biases, 6, True).T - g[:, None], np.ones(3)])
        weights = optimize.nnls(system, np.eye(7)[-1])[0]
        fit = coins.fit(data, 3, method="moments")
        assert (
            stats.wasserstein_distance(fit.mixture.biases, biases, fit.mixture.weights, weights)
            < 1e-7
        )
        assert fit.log_likelihood == pytest.approx(fit.mixture.log_likelihood(data), rel=1e-12)


def test_moment_error_moves_the_answer_by_its_size():
    truth = coins.Mixture([0.4, 0.6], [0.3, 0.7])
    fits = (
        coins.fit(truth.expected(1, 3), 2, method="moments", moment_error=x)
        for x in (0, 1e-6, 1e-5)
    )
    exact, near, far = (fit.mixture.distance(truth) for fit in fits)
    assert exact < 1e-9 < near
    assert far / near == pytest.approx(10, rel=0.01)


@pytest.mark.parametrize(
    ("name", "k", "reference"),
    [
        ("saxony12", 1, -12534.1721),
        ("saxony12", 2, -12492.4062),
        ("saxony12", 3, -12490.8001),
        ("toxoplasmosis", 3, -146.866 / 2),
        ("surgery_nodes", 2, -2434.6773),
        ("surgery_nodes", 3, -2090.3867),
    ],
)
def test_reference_likelihoods(name, k, reference, real_coins):
    fit = coins.fit(real_coins(name), k)
    assert fit.status == Status.OK
    assert fit.log_likelihood == pytest.approx(reference, abs=3e-4)


@pytest.mark.parametrize("name", ["lahman_career", "geissler_all"])
def test_large_real_tables_reach_a_fixed_point_of_em(name, real_coins):
    data = real_coins(name)
    fit = coins.fit(data, 3)
    shares = fit.mixture.posterior(data) * data.counts[:, None]
    assert fit.status == Status.OK
    np.testing.assert_allclose(shares.sum(0) / data.m, fit.mixture.weights, atol=1e-5)
    np.testing.assert_allclose(
        data.heads @ shares / (data.tosses @ shares), fit.mixture.biases, atol=1e-5
    )


def test_no_random_start_does_better():
    limits = {"largest_k": 3, "largest_aperture": 15, "n_starts": 10}
    assert max(shortfall(np.random.default_rng([3, i]), **limits) for i in range(30)) < 0.01


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("counts", "weights", "biases"),
    [
        ([9, 0, 0, 0], [1, 0], [0, 0]),
        ([0, 0, 0, 9], [1, 0], [1, 1]),
        ([3, 0, 0, 9], [0.25, 0.75], [0, 1]),
        ([1, 3, 3, 1], [1, 0], [0.5, 0.5]),
        ([9, 3, 3, 1], [0.5, 0.5], [0, 0.5]),
    ],
)
def test_boundaries_and_spare_spikes(counts, weights, biases, method):
    fit = coins.fit(coins.from_counts(counts), 2, method=method)
    np.testing.assert_allclose(
        [fit.mixture.weights, fit.mixture.biases], [weights, biases], atol=1e-4
    )
    assert fit.status == (Status.OK if all(weights) else Status.FEWER_COMPONENTS)
    assert np.isfinite(fit.log_likelihood)


@pytest.mark.parametrize(("heads", "tosses"), [(3, 10), (1_234_567, 5_000_000)])
def test_one_coin_among_rows_with_no_tosses(heads, tosses):
    fit = coins.fit(coins.histogram([heads, 0, 0], [tosses, 0, 0]), 2)
    assert fit.status == Status.FEWER_COMPONENTS
    assert fit.mixture.biases[0] == pytest.approx(heads / tosses, rel=1e-4)
    assert fit.log_likelihood == pytest.approx(
        stats.binom.logpmf(heads, tosses, heads / tosses), abs=1e-6
    )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("weights", "biases", "m", "aperture", "error"),
    [
        ([0.5, 0.5], [0.0005, 0.0015], 200_000, 5000, 1.5e-5),
        ([0.5, 0.5], [0.9985, 0.9995], 200_000, 5000, 1.5e-5),
        ([0.4, 0.6], [0.3, 0.7], 10**12, 5, 5e-6),
        ([0.98, 0.02], [0.3, 0.8], 10**5, 10, 3e-3),
    ],
)
def test_extreme_truths(weights, biases, m, aperture, error, method):
    truth = coins.Mixture(weights, biases)
    drawn = truth.sample(0, m, aperture)
    fit = coins.fit(coins.histogram(drawn.heads, drawn.tosses, drawn.counts), 2, method=method)
    assert fit.status == Status.OK
    assert fit.mixture.distance(truth) < error


def test_heads_for_tails_a_start_and_a_step_limit():
    counts = np.array([30, 52, 41, 38, 60, 25])
    fit, mirrored = (coins.fit(coins.from_counts(x), 2) for x in (counts, counts[::-1]))
    np.testing.assert_allclose(fit.mixture.biases, 1 - mirrored.mixture.biases[::-1], atol=1e-5)
    far = coins.Mixture([0.99, 0.01], [0, 1])
    assert coins.fit(coins.from_counts(counts), 2, init=far).mixture.distance(fit.mixture) < 1e-4
    assert (
        coins.fit(coins.from_counts(counts), 2, init=far, max_steps=1).status
        == Status.NOT_CONVERGED
    )


def test_too_few_tosses_raise_alone_and_get_a_status_in_a_batch():
    with pytest.raises(ValueError, match="k=2 needs a coin with at least 2k-1 = 3 tosses"):
        coins.fit(coins.from_counts([1, 2, 3]), 2)
    fit = coins.fit(coins.histogram([0, 3, 1, 1], [3, 3, 2, 3], [1, 1, 1, 0], by=list("aabc")), 2)
    assert fit.status.tolist() == [Status.OK, Status.NOT_IDENTIFIED, Status.INVALID_DATA]
    assert fit.groups.tolist() == ["a", "b", "c"]
    assert np.isnan(fit.mixture.biases[1:]).all()


@pytest.mark.parametrize(
    "options",
    [{"k": 0}, {"k": 1.5}, {"k": 21}, {"method": "em"}, {"tolerance": -1}, {"moment_error": 1}],
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        coins.fit(coins.from_counts(np.ones(50)), **{"k": 2} | options)


def test_no_heads_give_a_bias_of_exactly_zero():
    assert not coins.fit(coins.from_counts([20, 0, 0, 0, 0, 0]), 2).mixture.biases.any()


def test_the_search_tries_no_gap_twice():
    # All merges of such a fit climb to the same three spikes; repeats would take over 300 steps.
    truth = coins.Mixture([0.22, 0.24, 0.25, 0.29], [0.13, 0.4, 0.6, 0.88])
    fits = [coins.fit(truth.sample(seed, 10**4, 12), 4) for seed in range(30)]
    assert 60 < max(fit.diagnostics["steps"] for fit in fits) < 250


def test_goodness_of_fit_asks_for_a_mixture():
    data = coins.from_counts([30, 20, 25, 10])
    with pytest.raises(ValueError, match=r"not a Fit; pass its \.mixture"):
        coins.goodness_of_fit(data, coins.fit(data, 1))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("heads", "k"), [(7, 3), (0, 3), (0, 4)])
def test_coins_that_all_agree_are_one_spike(heads, k, method):
    fit = coins.fit(coins.histogram([heads] * 50, 7), k, method=method)
    assert fit.status == Status.FEWER_COMPONENTS
    assert (fit.mixture.weights[0], fit.mixture.biases[0]) == (1, heads / 7)


@pytest.mark.parametrize("k", [2, 3])
def test_the_maximum_is_global_where_k_coins_do_not_fit(k):
    for seed in range(60):
        rng = np.random.default_rng(seed)
        tosses = np.ceil(rng.lognormal(7, 2, 200)).astype(int)
        rows = rng.binomial(tosses, special.expit(rng.normal(-5, 1.5, 200))), tosses, np.ones(200)
        mixture = coins.fit(coins.histogram(*rows), k).mixture
        reached = worlds.em_step(mixture.weights, mixture.biases, *rows)[0]
        assert reached > worlds.best_of_starts(rng, k, *rows, n_starts=20) - 0.01


def test_shares_give_the_fit_of_their_counts():
    truth = coins.Mixture([0.01, 0.99], [0.45, 0.5])
    fit = coins.fit(truth.expected(1, 6), 2)
    assert fit.status == Status.OK
    assert fit.mixture.distance(truth) < 1e-4
