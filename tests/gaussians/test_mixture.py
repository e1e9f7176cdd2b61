"""Densities, posteriors and distances, against SciPy and Monte Carlo."""

import jax
import numpy as np
import pytest
from scipy import integrate, special, stats

from jaxmix import gaussians
from jaxmix.gaussians import Mixture


def random_mixture(rng, d):
    factors = rng.normal(size=(2, d, 2 * d))
    return Mixture(rng.dirichlet([5, 5]), rng.normal(size=(2, d)), factors @ factors.mT / d)


def single(mean, covariance):
    return Mixture([1], [mean], [covariance])


def test_likelihood_and_posterior_match_scipy():
    rng = np.random.default_rng(0)
    mixture, x, counts = random_mixture(rng, 4), rng.normal(size=(50, 4)), rng.random(50)
    densities = map(stats.multivariate_normal, mixture.means, mixture.covariances)
    joint = np.log(mixture.weights) + np.column_stack([law.logpdf(x) for law in densities])
    data = gaussians.points(x, counts)
    np.testing.assert_allclose(mixture.log_likelihood(data), counts @ special.logsumexp(joint, 1))
    np.testing.assert_allclose(mixture.posterior(data), special.softmax(joint, 1))
    assert mixture.n_parameters == 1 + 2 * (4 + 10)
    with pytest.raises(ValueError, match="dimension 4, but data has 1"):
        mixture.posterior(gaussians.points([1, 2]))


def test_distance_on_a_line_matches_quadrature():
    for mean in (0, 1e-3, 0.3, 2, 7, 40):
        for deviation in (1e-3, 0.2, 0.99, 1, 1.5, 30):
            p, q = stats.norm(), stats.norm(mean, deviation)
            x = np.union1d(*(law.ppf(special.ndtr(np.linspace(-7, 7, 4001))) for law in (p, q)))
            exact = 1 - integrate.trapezoid(np.minimum(p.pdf(x), q.pdf(x)), x)
            a, b = single(0, 1), single(mean, deviation**2)
            np.testing.assert_allclose([a.distance(b), b.distance(a)], exact, atol=5e-4)


@pytest.mark.parametrize("d", [2, 10])
def test_distance_matches_monte_carlo(d):
    rng = np.random.default_rng(d)
    for size in (0.02, 0.2, 0.6):
        mean, covariance = rng.normal(size=d), random_mixture(rng, d).covariances[0]
        change = np.eye(d) + size * rng.normal(size=(d, d)) / d
        p = stats.multivariate_normal(mean, covariance)
        q = stats.multivariate_normal(
            mean + size * rng.normal(size=d), change @ covariance @ change.T
        )
        x = p.rvs(10**6, random_state=rng)
        terms = -np.expm1(np.minimum(q.logpdf(x) - p.logpdf(x), 0))
        found = single(p.mean, p.cov).distance(single(q.mean, q.cov))
        assert abs(found - terms.mean()) < 1e-4 + 3.5 * stats.sem(terms)


def test_distance_takes_the_best_matching():
    a = Mixture([0.3, 0.7], [0, 10], [1, 1])
    assert a.distance(Mixture([0.7, 0.3], [10, 0], [1, 1])) == pytest.approx(0, abs=1e-12)
    assert a.distance(Mixture([0.6, 0.4], [10, 0], [1, 1])) == pytest.approx(0.1)
    shifted = Mixture([0.6, 0.4], [11, 0], [1, 1])
    assert a.distance(shifted) == pytest.approx(2 * special.ndtr(0.5) - 1, abs=1e-4)
    assert Mixture([0.2, 0.8], [0, 0], [1, 1]).distance(single(0, 1)) == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("means", "variances"), [([0.1, -0.1], [1, 9]), ([0, 1e4], [1, 1]), ([0, 0], [1, 1])]
)
def test_align_tells_components_apart_by_any_parameter(means, variances):
    reference = Mixture([0.4, 0.6], means, variances)
    drifted = Mixture([0.59, 0.41], np.multiply(means[::-1], 1.1) + 0.2, variances[::-1])
    assert drifted.align(reference).weights.tolist() == [0.41, 0.59]


@pytest.mark.parametrize(
    ("weights", "means", "covariances", "message"),
    [
        ([0.5, 0.6], [0, 1], [1, 1], "weights must sum to 1"),
        ([0.5, 0.5], [0, np.nan], [1, 1], "means must be finite, but row 1"),
        ([0.5, 0.5], [0, 1], [1, 0], "positive variances, but row 1 has 0"),
        ([0.5, 0.5], [0, 1, 2], [1, 1], "must have shapes"),
        ([1], [[0, 0]], [[[1, 0.5], [0, 1]]], "symmetric"),
        ([1], [[0, 0]], [[[1, 2], [2, 1]]], "positive eigenvalues, but row 0 has -1"),
    ],
)
def test_bad_mixtures_are_named(weights, means, covariances, message):
    with pytest.raises(ValueError, match=message):
        Mixture(weights, means, covariances)


def test_a_traced_bad_mixture_spoils_only_itself(x64):
    def build(c):
        return Mixture([1.0], [[0.0, 0.0]], [[[1.0, c], [c, 1.0]]]).weights[0]

    np.testing.assert_array_equal(jax.vmap(build)(np.array([0.5, 2.0])), [1, np.nan])


def test_a_large_batch_of_large_matrices_finishes():
    """Batched LAPACK calls of this size hang when two cores make them at once."""
    shifts = np.linspace(0, 3, 300)
    batch = Mixture([1], shifts[:, None, None] * np.eye(1, 20), np.eye(20)[None])
    found = batch.distance(single(np.zeros(20), np.eye(20)))
    np.testing.assert_allclose(found, 2 * special.ndtr(shifts / 2) - 1, atol=1e-4)


def test_methods_lower_for_cuda(lowers_for_cuda):
    def everything(x):
        mixture, data = random_mixture(np.random.default_rng(0), 2), gaussians.points(x)
        moved = mixture.replace(means=x[:2])
        drawn = moved.sample_like(0, data), moved.sample(1, 10), data.resample(2)
        return drawn, moved.posterior(data), moved.distance(mixture), moved.align(mixture)

    lowers_for_cuda(everything, np.ones((3, 8, 2)))
