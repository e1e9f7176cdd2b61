"""Any distribution of biases: the three fits, and the test of the apertures."""

import numpy as np
import pytest
from scipy import optimize, special, stats

import jaxmix as jm
from jaxmix import Status, coins

pytestmark = pytest.mark.usefixtures("optimized")

LEVELS = (np.arange(500) + 0.5) / 500
BETA = coins.Mixture(np.full(500, 1 / 500), stats.beta.ppf(LEVELS, 2, 5))
SPIKES = coins.Mixture([0.3, 0.3, 0.4], [0.1, 0.45, 0.85])
INFLATED = coins.Mixture([0.3, *0.7 * BETA.weights], [0, *1 - BETA.biases])


def sample(truth, m, aperture, seed=0):
    chances = truth.expected(1, aperture).counts
    return coins.from_counts(np.random.default_rng(seed).multinomial(m, chances / chances.sum()))


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("saxony12", -12490.7698),
        ("thumbtacks", -640.2757),
        ("surgery_nodes", -1941.3419),
        ("rat_tumours", -152.8593),
        ("lord_cressie", -34422.5382),
    ],
)
def test_npmle_reaches_the_references(name, reference, real_coins):
    data = real_coins(name)
    fit = coins.fit_distribution(data, method="npmle")
    assert fit.status == Status.OK
    assert reference - fit.log_likelihood - 1e-4 <= fit.diagnostics["gap"] <= 0.01
    assert fit.log_likelihood == pytest.approx(fit.mixture.log_likelihood(data), abs=1e-6)


def test_npmle_finds_the_published_support(real_coins):
    mixture = coins.fit_distribution(real_coins("thumbtacks"), method="npmle").mixture
    np.testing.assert_allclose(
        mixture.biases[mixture.weights > 0], [0.4385, 0.6013, 0.8144], atol=5e-4
    )


@pytest.mark.parametrize("method", ["npmle", "adaptive"])
def test_the_grid_resolves_rare_events_and_long_records(method):
    truth = coins.Mixture([0.5, 0.5], [0.0005, 0.0015])
    rare = coins.histogram(np.arange(16), 3000, truth.expected(10_000, 3000).counts[:16])
    assert coins.fit_distribution(rare, method=method).mixture.distance(truth) < 5e-5
    heads = np.array([1_000_000, 1_020_000, 4_000_000])
    fit = coins.fit_distribution(coins.histogram(heads, 5_000_000), method=method)
    assert (
        fit.log_likelihood
        > np.sum(stats.binom.logpmf(heads, 5_000_000, heads / 5e6) - np.log(3)) - 0.5
    )


def test_npmle_converges_where_each_long_record_is_an_atom():
    rng = np.random.default_rng(0)
    for tosses in (1000, 10**5, 10**7):
        data = coins.histogram(rng.binomial(tosses, rng.beta(1, 2, 16)), tosses)
        assert coins.fit_distribution(data, method="npmle").status == Status.OK


@pytest.mark.parametrize("method", ["npmle", "adaptive", "least_squares"])
def test_degenerate_data(method):
    assert (
        coins.fit_distribution(coins.from_counts([50, 0, 0, 0]), method=method).mixture.moment(1)
        < 1e-3
    )
    assert (
        coins.fit_distribution(coins.from_counts([0, 0, 0, 50]), method=method).mixture.moment(1)
        > 0.999
    )
    one_toss = coins.fit_distribution(coins.from_counts([30, 70]), method=method)
    assert one_toss.mixture.moment(1) == pytest.approx(0.7, abs=0.01)
    with pytest.raises(ValueError, match="no coin was"):
        coins.fit_distribution(coins.histogram([0], [0]), method=method)


def test_least_squares_matches_scipy_on_its_grid():
    data = sample(SPIKES, 300, 8)
    fit = coins.fit_distribution(data, method="least_squares")
    heads = np.arange(9)[:, None]
    excess = fit.mixture.biases**heads * (1 - fit.mixture.biases) ** (8 - heads) - data.counts[
        :, None
    ] / 300 / special.comb(8, heads)
    best = optimize.nnls(np.vstack([excess, np.ones(128)]), np.eye(10)[-1], maxiter=10_000)[0]
    assert fit.status == Status.OK
    assert (
        np.linalg.norm(excess @ fit.mixture.weights)
        <= 1.001 * np.linalg.norm(excess @ best) / best.sum()
    )


@pytest.mark.parametrize(("truth", "error"), [(BETA, 0.005), (SPIKES, 0.005), (INFLATED, 0.005)])
def test_the_default_suits_smooth_spiky_and_mixed_populations(truth, error):
    data = sample(truth, 50_000, 15)
    fit = coins.fit_distribution(data)
    assert fit.mixture.distance(truth) < error
    assert fit.log_likelihood == pytest.approx(fit.mixture.log_likelihood(data), abs=1e-6)


def test_the_default_falls_back_where_no_shape_fits():
    truth = coins.Mixture(np.full(6, 1 / 6), np.linspace(0.03, 0.97, 6))
    fit = coins.fit_distribution(sample(truth, 10**10, 15))
    assert fit.diagnostics["npmle_share"] > 0.99
    assert fit.mixture.distance(truth) < 0.005


@pytest.mark.parametrize("m", [10**7, 10**9])
def test_a_smooth_population_that_no_shape_fits_stays_smooth(m):
    biases = stats.triang.ppf((np.arange(2000) + 0.5) / 2000, 0.3, 0.1, 0.7)
    truth = coins.Mixture(np.full(2000, 1 / 2000), biases)
    data = sample(truth, m, 50)
    fit, spiky = coins.fit_distribution(data), coins.fit_distribution(data, method="npmle")
    assert fit.diagnostics["tilted_share"] > 0.99
    assert fit.mixture.distance(truth) < 0.2 * spiky.mixture.distance(truth)
    assert fit.log_likelihood == pytest.approx(fit.mixture.log_likelihood(data), rel=1e-12)
    assert fit.log_likelihood > spiky.log_likelihood - 25


def test_the_default_fits_even_a_trillion_coins():
    rng = np.random.default_rng(0)
    tables = [stats.betabinom.pmf(np.arange(16), 15, *ab) for ab in rng.uniform(0.3, 5, (20, 2))]
    data = coins.histogram(np.arange(16), 15, counts=rng.multinomial(10**12, tables))
    best = coins.fit_distribution(data, method="npmle").log_likelihood
    assert np.all(coins.fit_distribution(data).log_likelihood > best - 130)  # the gap is 100


@pytest.mark.parametrize(
    ("heads", "tosses"),
    [([0, 0, 0, 0, 0, 2, 0, 1, 0, 1], 1000), ([25, 85, 51, 44, 43, 49, 41, 28, 24, 22], 100_000)],
)
def test_a_few_coins_with_rare_events_keep_their_mean(heads, tosses):
    rate = np.mean(heads) / tosses
    rare = coins.fit_distribution(coins.histogram(heads, tosses)).mixture
    common = coins.fit_distribution(coins.histogram(tosses - np.array(heads), tosses)).mixture
    assert [rare.moment(1), 1 - common.moment(1)] == pytest.approx([rate, rate], rel=0.15)


def test_bootstrap_needs_a_statistic():
    data = sample(BETA, 2000, 15)
    with pytest.raises(ValueError, match=r"coins\.bounds"):
        jm.bootstrap(0, data, coins.fit_distribution)
    result = jm.bootstrap(0, data, coins.fit_distribution, lambda x: x.moment(1), n_resamples=199)
    rates = np.repeat(data.heads / 15, data.counts.astype(int))
    assert result.standard_error == pytest.approx(stats.sem(rates), rel=0.2)


def test_aperture_test_keeps_its_level_and_has_power():
    rng = np.random.default_rng(0)
    biases, tosses = rng.beta(2, 5, (500, 400)), rng.integers(1, 12, (500, 400))
    assert (
        0.02
        < np.mean(coins.aperture_test(coins.histogram(rng.binomial(tosses, biases), tosses)) < 0.05)
        < 0.08
    )
    shifted = rng.binomial(tosses, np.where(tosses > 6, biases * 0.6 + 0.25, biases))
    assert np.mean(coins.aperture_test(coins.histogram(shifted, tosses)) < 0.05) > 0.95


def test_slight_differences_between_long_records_are_kept():
    rng = np.random.default_rng(0)
    heads = rng.binomial(10_000, rng.normal(0.3, 0.002, (4, 2000)))
    fit = coins.fit_distribution(coins.histogram(heads, 10_000)).mixture
    mean = fit.moment(1)
    excess = heads.var(1) / 1e8 - mean * (1 - mean) / 1e4
    np.testing.assert_allclose(fit.moment(2) - mean**2, excess, rtol=0.25)
    # Spikes would have the right variance too, but not the normal shape.
    within = [np.ptp(fit[i].cdf(mean[i] + np.array([-0.001, 0.001]))) for i in range(4)]
    np.testing.assert_allclose(within, 0.38, atol=0.15)


def test_very_rare_heads_keep_their_mean():
    m, heads = np.meshgrid([10**4, 10**5, 10**7], [1, 6, 50])
    fit = coins.fit_distribution(coins.from_counts(np.stack([m - heads, heads, 0 * m, 0 * m], -1)))
    np.testing.assert_allclose(fit.mixture.moment(1), heads / m / 3, rtol=0.15)


def test_a_lone_coin_far_from_the_rest_is_not_swallowed():
    rng, tosses = np.random.default_rng(0), np.append(10, np.full(1999, 200))
    heads = np.append(5, rng.binomial(200, rng.gamma(4, 0.0025, 1999)))
    assert (
        coins.fit_distribution(coins.histogram(heads, tosses)).mixture.posterior_mean(5, 10) > 0.25
    )


@pytest.mark.parametrize(("a", "b"), [(0.5, 500), (200, 600)])
def test_the_aperture_test_holds_its_level_on_very_unequal_records(a, b):
    rng = np.random.default_rng(0)
    tosses = 1 + rng.lognormal(6, 2, (400, 200)).astype(int)
    heads = rng.binomial(tosses, rng.beta(a, b, tosses.shape))
    assert np.mean(coins.aperture_test(coins.histogram(heads, tosses)) < 0.01) < 0.03


def test_no_hill_of_a_shape_collapses_into_a_spike():
    levels = (np.arange(200) + 0.5) / 200
    hills = [stats.beta.ppf(levels, 60 * mean, 60 * (1 - mean)) for mean in (0.12, 0.45, 0.85)]
    truth = coins.Mixture(np.full(600, 1 / 600), np.concatenate(hills))
    fit = coins.fit_distribution(truth.expected(20_000, 30))
    assert fit.diagnostics["npmle_share"] < 0.01
    assert fit.mixture.distance(truth) < 0.002


def test_shares_are_refused_where_the_answer_depends_on_m():
    counts = np.array([30, 52, 41, 38, 60, 25])
    shares, units = coins.from_counts(counts / counts.sum()), coins.from_counts(counts)
    for call in (coins.fit_distribution, coins.aperture_test, lambda x: coins.cdf_band(x, 0.5)):
        with pytest.raises(ValueError, match="numbers of units"):
            call(shares)
    ours, theirs = (coins.fit_distribution(x, method="npmle").mixture for x in (shares, units))
    assert ours.distance(theirs) < 0.01
