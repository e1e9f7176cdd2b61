"""Data on which a plain search goes wrong. Shapes are those of `test_fit.py`, to share programs."""

import numpy as np
import pytest

import jaxmix as jm
from bench.gaussians_truths import em_from_truth
from jaxmix.gaussians import Mixture, fit, points

pytestmark = pytest.mark.usefixtures("optimized")

METHODS = ["regularized", "mle"]


def round_pair(d, sizes, gap, deviation=1.0, seed=0):
    """A standard Gaussian and one `gap` away along every axis: the truth, and a sample."""
    rng, eye = np.random.default_rng(seed), np.eye(d)
    means = np.outer([0, gap], np.ones(d))
    truth = Mixture(np.divide(sizes, sum(sizes)), means, [eye, deviation**2 * eye])
    first, second = (rng.normal(size=(size, d)) for size in sizes)
    return truth, np.vstack([first, gap + deviation * second])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("d", "sizes", "deviation"),
    [(1, (900, 90), 0.1), (2, (900, 90), 0.1), (2, (980, 20), 0.01), (3, (5000, 100), 0.1)],
)
def test_a_tight_component_is_found(method, d, sizes, deviation):
    for seed in range(10):
        truth, x = round_pair(d, sizes, 1.0, deviation, seed)
        found = fit(points(x), method=method)
        assert found.log_likelihood > em_from_truth(truth, x)[1] - 0.5


def test_a_thin_sheet_is_found():
    turn = np.array([[0.6, 0.8], [-0.8, 0.6]])
    truth = Mixture([0.9, 0.1], [[0, 0], turn[0]], [np.eye(2), turn.T * [0.003, 1] @ turn])
    for seed in range(10):
        x = round_pair(2, (900, 100), 0, seed=seed)[1]
        x[900:, 0] = 1 + 0.003**0.5 * x[900:, 0]
        assert fit(points(x @ turn)).log_likelihood > em_from_truth(truth, x @ turn)[1] - 0.5


@pytest.mark.parametrize("covariance", ["full", "tied"])
@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("n", [1, 5, 6, 30, 200])
def test_the_groups_survive_any_number_of_wild_points(n, d, covariance):
    rng, x = np.random.default_rng(n), round_pair(d, (400, 400), 4)[1]
    clean = fit(points(x), covariance=covariance).mixture
    one_side, every_scale = rng.uniform(20, 300, (n, d)), 10 ** rng.uniform(1.5, 9, (n, d))
    for wild in one_side, one_side * rng.choice([-1, 1], (n, d)), every_scale:
        found = fit(points(np.vstack([x, wild])), covariance=covariance)
        assert found.status == jm.Status.OK
        assert found.mixture.distance(clean) < 0.03
        assert found.diagnostics["outliers"] == pytest.approx(n, rel=0.1)


def test_a_fit_prints_what_was_set_aside():
    x = round_pair(1, (400, 400), 4)[1]
    assert "Set aside" not in str(fit(points(x)))
    assert "Set aside as far from every component: 2 units" in str(
        fit(points(np.append(x, [1e3, -9999])))
    )


@pytest.mark.parametrize(("d", "sizes"), [(1, (995, 5)), (2, (995, 5)), (3, (15_000, 8))])
def test_a_few_far_points_that_lie_together_are_a_component(d, sizes):
    for seed in range(10):
        found = fit(points(round_pair(d, sizes, 20, seed=seed)[1]))
        assert found.diagnostics["outliers"] == 0
        assert found.mixture.weights[1] == pytest.approx(sizes[1] / sum(sizes))
        np.testing.assert_allclose(found.mixture.means[1], 20, atol=2)


def test_a_wide_minority_is_a_component():
    truth, x = round_pair(1, (800, 200), 0, deviation=20)
    found = fit(points(x))
    assert found.diagnostics["outliers"] == 0
    assert found.mixture.distance(truth) < 0.1


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize(("gap", "deviation"), [(1e6, 1), (1e11, 1), (3, 1e-9), (1e9, 1e5)])
def test_each_component_keeps_its_own_scale(method, d, gap, deviation):
    x = round_pair(d, (300, 200), gap, deviation)[1]
    found, groups = fit(points(x), method=method), np.split(x, [300])
    assert found.status == jm.Status.OK
    assert not found.diagnostics["on_floor"]
    variances = found.mixture.covariances.diagonal(0, 1, 2)
    np.testing.assert_allclose(variances, [group.var(0) for group in groups], rtol=1e-3)
    assert found.log_likelihood == pytest.approx(found.mixture.log_likelihood(points(x)), abs=0.01)


def test_far_components_can_share_a_covariance():
    x = round_pair(2, (300, 200), 1e8, 2)[1]
    pooled = sum(len(group) * np.cov(group.T, bias=True) for group in np.split(x, [300])) / 500
    found = fit(points(x), covariance="tied").mixture
    np.testing.assert_allclose(found.covariances, [pooled, pooled], atol=1e-5)


def test_a_floor_that_is_given_holds():
    x = round_pair(1, (300, 200), 1e6)[1]
    assert fit(points(x), floor=1e-6).mixture.covariances.min() >= 1e-6 * x.var()


def test_one_value_of_rounded_data_is_no_component():
    truth, x = round_pair(1, (600, 400), 3)
    for step in (0.25, 0.5, 1):
        assert fit(points(np.round(x / step) * step)).mixture.distance(truth) < 0.1


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "init",
    [
        Mixture([1, 0], [0, 5], [1, 1]),
        Mixture([0.5, 0.5], [0, 20], [1, 1]),
        Mixture([0.5, 0.5], [2.5, 2.5], [1, 1]),
        Mixture([0.5, 0.5], [2.5, 2.5], [1, 9]),
        Mixture([0.5, 0.5], [0, 5], [1, 1e-20]),
    ],
)
def test_a_degenerate_init_reaches_the_maximum(method, init):
    truth, x = round_pair(1, (200, 200), 5)
    for sample in x, np.vstack([x, 5 - x]):  # the second is symmetric, so saddles are exact
        found = fit(points(sample), method=method, init=init)
        assert found.status == jm.Status.OK
        assert found.mixture.distance(truth) < 0.1


@pytest.fixture
def histogram():
    rng = np.random.default_rng(0)
    counts, edges = np.histogram(np.append(rng.normal(10, 2, 800), rng.normal(16, 2, 200)), 40)
    return (edges[1:] + edges[:-1]) / 2, counts


def test_the_default_refuses_shares(histogram):
    x, counts = histogram
    with pytest.raises(ValueError, match="counts must be numbers of units"):
        fit(points(x, counts / 1000))


@pytest.mark.parametrize("options", [{"method": "mle"}, {"method": "moments"}, {"k": 1}])
def test_other_fits_ignore_the_scale_of_the_counts(histogram, options):
    x, counts = histogram
    whole = fit(points(x, counts), **options)
    for scale in (1e-3, 1e-12, 1e3):
        found = fit(points(x, counts * scale), **options)
        assert found.status == jm.Status.OK
        assert found.mixture.distance(whole.mixture) < 2e-3
        assert found.log_likelihood / scale == pytest.approx(whole.log_likelihood, abs=1e-3)
