"""`bootstrap` and `simulate`."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxmix as jm
from jaxmix import Status, coins, gaussians

TRUTH = coins.Mixture([0.6, 0.4], [0.7, 0.2])
TWO = partial(coins.fit, k=2)
HEADS = np.random.default_rng(0).binomial(5, np.random.default_rng(1).beta(0.5, 3, 60))
DATA = coins.histogram(HEADS, 5)


def pooled(data):
    """A user's estimator, which works on NumPy and traced data alike."""
    return coins.Mixture([1], [data.counts @ data.heads / (data.counts @ data.tosses)])


def odds(mixture):
    return mixture.biases[0] / (1 - mixture.biases[0])


@pytest.mark.parametrize("method", ["percentile", "basic", "bca"])
def test_classical_intervals_agree_with_scipy(method):
    rng = np.random.default_rng(0)
    heads = rng.binomial(60, rng.beta(0.3, 2, 40))  # skewed, so that the three methods differ
    ours = jm.bootstrap(
        0, coins.histogram(heads, 60), pooled, odds, n_resamples=50_000, method=method
    )
    theirs = stats.bootstrap(
        (heads,),
        lambda x, axis: x.mean(axis) / (60 - x.mean(axis)),
        n_resamples=50_000,
        method=method,
        rng=0,
    )
    np.testing.assert_allclose(
        ours.confidence_interval, theirs.confidence_interval, atol=0.12 * theirs.standard_error
    )
    assert ours.standard_error == pytest.approx(theirs.standard_error, rel=0.02)


def test_parametric_resamples_come_from_the_fit():
    result = jm.bootstrap(0, DATA, pooled, parametric=True)
    bias = HEADS.mean() / 5
    assert result.bootstrap_distribution.biases.shape == (9999, 1)
    assert result.standard_error.biases[0] == pytest.approx(
        np.sqrt(bias * (1 - bias) / 300), rel=0.03
    )


def test_a_replicate_depends_on_its_key_and_number_alone(x64):
    run = partial(jm.bootstrap, data=DATA, estimator=pooled, statistic=odds, method="percentile")
    many = run(3, n_resamples=10_000).bootstrap_distribution
    for few in [
        run(jax.random.key(3), n_resamples=20, batch=7),
        run(3, n_resamples=20, vectorized=False),
        jax.jit(partial(run, n_resamples=20, batch=7))(jax.random.PRNGKey(3)),
    ]:
        np.testing.assert_allclose(few.bootstrap_distribution, many[:20], 1e-12)
    assert not np.array_equal(run(4, n_resamples=20).bootstrap_distribution, many[:20])


def test_groups_are_resampled_independently():
    data = coins.histogram(np.tile(HEADS, 2), 5, by=np.repeat(["a", "b"], 60))
    result = jm.bootstrap(0, data, pooled, odds)
    assert result.confidence_interval.low.shape == (2,)
    assert abs(np.corrcoef(result.bootstrap_distribution.T)[0, 1]) < 0.05


def test_failed_replicates_are_counted_and_never_narrow_the_interval():
    def fragile(data):
        if pooled(data).biases[0] > HEADS.mean() / 5 + 0.02:
            raise ValueError("no luck")
        return pooled(data)

    result = jm.bootstrap(0, DATA, fragile, odds, n_resamples=99, vectorized=False)
    assert np.array_equal(
        result.status == Status.NOT_CONVERGED, np.isnan(result.bootstrap_distribution)
    )
    assert 5 < np.sum(result.status != Status.OK) < 50
    assert result.confidence_interval == (-np.inf, np.inf)


def test_simulation_aligns_to_the_truth_and_errors_fall_as_root_m():
    small, large = (
        jm.simulate(0, TRUTH, TWO, m=m, aperture=5, n_replicates=4000) for m in (10**4, 10**10)
    )
    np.testing.assert_allclose(small.values.biases.mean(0), TRUTH.biases, atol=1e-3)
    np.testing.assert_allclose(small.errors, small.values.distance(TRUTH), atol=1e-12)
    assert small.errors.mean() / large.errors.mean() == pytest.approx(1000, rel=0.05)
    assert small.truths is None


def test_random_truths_are_the_same_for_every_estimator():
    def truth(key):
        return coins.Mixture([1], jax.random.uniform(key, (1,)))

    run = partial(jm.simulate, 0, truth, m=10**6, aperture={2: 1, 5: 1}, n_replicates=30)
    ours, host = run(partial(coins.fit, k=1)), run(pooled, vectorized=False)
    np.testing.assert_allclose(ours.values.biases, host.values.biases, atol=1e-7)
    np.testing.assert_allclose(
        ours.errors, np.abs(ours.values.biases - ours.truths.biases)[:, 0], atol=1e-12
    )
    assert np.ptp(ours.truths.biases) > 0.5


def test_a_users_linear_algebra_does_not_hang_the_cores():
    def statistic(mixture):
        return jnp.linalg.cholesky(jnp.eye(20) + mixture.biases[0])[0, 0]

    run = jm.simulate(0, TRUTH, pooled, statistic, m=100, aperture=5, n_replicates=20_000)
    assert run.values.mean() == pytest.approx(np.sqrt(1.5), abs=1e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: jm.bootstrap(0, DATA, pooled, lambda x: jnp.ones(10**6)),
            "past the limit.*`statistic`",
        ),
        (lambda: jm.bootstrap(0, DATA, pooled, n_resamples=4 * 10**9), "past the limit"),
        (lambda: jm.bootstrap(0, coins.from_counts([1, 2]), TWO), "needs a coin with at least"),
        (lambda: jm.bootstrap(0, HEADS, pooled), "data must come from"),
        (lambda: jm.bootstrap(0.5, DATA, pooled), "key must be"),
        (lambda: jm.bootstrap(0, DATA, pooled, confidence_level=95), "confidence_level"),
        (lambda: jm.bootstrap(0, DATA, lambda data: data.m), "must return a Fit or a mixture"),
        (lambda: jm.simulate(0, TRUTH, TWO, m=100), "aperture must be given"),
        (lambda: jm.simulate(0, TRUTH, TWO, m=0.5, aperture=3), "m must be an integer"),
    ],
)
def test_bad_requests_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_the_default_holds_the_percentile_interval_and_is_little_wider_on_regular_data():
    data = TRUTH.sample(0, 5000, 5)
    default, plain = (
        jm.bootstrap(0, data, TWO, **x).confidence_interval for x in ({}, {"method": "percentile"})
    )
    assert np.all(
        (default.low.biases <= plain.low.biases) & (plain.high.biases <= default.high.biases)
    )
    assert np.all(
        default.high.weights - default.low.weights < 1.1 * (plain.high.weights - plain.low.weights)
    )


def test_a_spare_component_counts_towards_both_tails():
    one_coin = coins.from_counts([20, 150, 330, 330, 150, 20])

    def statistic(mixture):
        return mixture.biases, mixture.weights, mixture.weights @ mixture.biases

    whole, (low, high) = (
        jm.bootstrap(0, one_coin, TWO),
        jm.bootstrap(0, one_coin, TWO, statistic).confidence_interval,
    )
    assert np.mean(whole.status == Status.FEWER_COMPONENTS) > 0.5
    assert (whole.confidence_interval.low.biases[1], whole.confidence_interval.high.biases[1]) == (
        0,
        1,
    )
    np.testing.assert_allclose([low[0], low[1]], [whole.confidence_interval.low.biases, [0, 0]])
    assert 0.48 < low[2] < 0.5 < high[2] < 0.52


def test_select_k_keeps_its_level_has_power_and_stops_where_the_aperture_does():
    rng = np.random.default_rng(0)
    truths = coins.Mixture([0.5, 0.5], [[0.4, 0.4], [0.25, 0.6]]).expected(1, 4).counts
    data = coins.from_counts(rng.multinomial(500, truths, (300, 2)))
    found = jm.select_k(0, data, coins.fit, max_k=9, n_resamples=99)
    assert found.bic.shape == (300, 2, 2)
    assert 0.02 < np.mean(found.k[:, 0] == 2) < 0.085
    assert np.all(found.k[:, 1] == 2)
    np.testing.assert_allclose(
        found.bic + 2 * found.log_likelihood, np.log(500) * np.broadcast_to([1, 3], (300, 2, 2))
    )
    np.testing.assert_array_equal(
        jm.select_k(0, data, coins.fit, max_k=2, criterion="bic").k, found.bic.argmin(-1) + 1
    )


def test_goodness_of_fit_is_pearsons():
    data = TRUTH.sample(0, 5000, 5)
    mixture = TWO(data).mixture
    exact = stats.chisquare(data.counts, mixture.expected(5000, 5).counts, ddof=3).pvalue
    assert coins.goodness_of_fit(data, mixture) == pytest.approx(exact)


@pytest.mark.parametrize(("heads", "tosses"), [([0] * 20, 5), ([5] * 20, 5), ([3], 10)])
def test_resamples_that_all_agree_still_leave_doubt(heads, tosses):
    data, one = coins.histogram(heads, tosses), partial(coins.fit, k=1)
    wilson = stats.binomtest(sum(heads), len(heads) * tosses).proportion_ci(method="wilsoncc")
    low, high = jm.bootstrap(0, data, one, n_resamples=19).confidence_interval
    np.testing.assert_allclose([*low.biases, *high.biases], wilson, atol=1e-12)
    found = jm.bootstrap(0, data, one, _tails, n_resamples=19).confidence_interval
    np.testing.assert_allclose(found, 1 - np.flip(wilson), atol=1e-12)


def _tails(mixture):
    return 1 - mixture.moment(1)


def test_select_k_lets_a_users_estimator_go_past_our_limits():
    def em(data, k):
        x, counts = data.x, data.counts[:, None]

        def step(_, state):
            chances = counts * jax.nn.softmax(jnp.log(state[0]) - (x - state[1]) ** 2 / 2)
            return chances.sum(0)[None] / data.m, (chances * x).sum(0)[None] / chances.sum(0)[None]

        start = jnp.ones((1, k)) / k, jnp.linspace(-6.0, 6.0, k)[None]
        weights, means = jax.lax.fori_loop(0, 50, step, start)
        return gaussians.Mixture(weights[0], means[0], jnp.ones(k))

    data = gaussians.points(np.random.default_rng(0).normal(np.repeat([-6, 0, 6], 100)))
    found = jm.select_k(0, data, em, max_k=4, n_resamples=19, batch=20)
    assert (found.k, len(found.bic)) == (3, 4)
    ours = partial(gaussians.fit, method="moments")
    for fit in (ours, lambda data, k: ours(data, k)):
        assert len(jm.select_k(0, data, fit, max_k=4, criterion="bic").bic) == 2


def test_select_k_stops_where_a_wrapper_of_our_estimator_does():
    batch = coins.from_counts([[5, 3, 4], [1, 2, 3]])
    for data in (batch, batch[0]):
        found = jm.select_k(0, data, lambda data, k: coins.fit(data, k), max_k=9)
        assert found.bic.shape[-1] == 1


def test_inference_needs_numbers_of_units():
    shares = coins.from_counts([0.3, 0.3, 0.4])
    for call in (
        partial(jm.bootstrap, 0, shares, pooled),
        partial(jm.select_k, 0, shares, coins.fit, max_k=2),
    ):
        with pytest.raises(ValueError, match="numbers of units"):
            call()
