"""Both moment methods, on exact moments and on Pearson's crabs."""

import functools
import itertools

import numpy as np
import pytest

import jaxmix as jm
from jaxmix import gaussians

KINDS = ("general", "equal means", "equal covariances", "symmetric", "scale only")


def random_truth(rng, kind, d):
    weights = [0.5, 0.5] if kind == "symmetric" else rng.dirichlet([6, 6])
    means, factors = 2 * rng.normal(size=(2, d)), rng.normal(size=(2, d, 3 * d))
    covariances = factors @ factors.mT / (3 * d)
    if kind in ("equal means", "scale only"):
        means[1] = means[0]
    if kind in ("equal covariances", "symmetric", "scale only"):
        covariances[1] = covariances[0] * (3 if kind == "scale only" else 1)
    return gaussians.Mixture(weights, means, covariances)


def exact_points(truth):
    """Gauss-Hermite nodes, whose moments up to the seventh are those of the mixture."""
    nodes, masses = np.polynomial.hermite_e.hermegauss(4)
    grid = np.array(list(itertools.product(range(4), repeat=truth.dimension)))
    x = truth.means[:, None] + nodes[grid] @ np.linalg.cholesky(truth.covariances).mT
    return gaussians.points(
        np.concatenate(x), np.outer(truth.weights, masses[grid].prod(1)).ravel()
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("method", "d"), [("moments", 1), ("moments", 3), ("projections", 3)])
def test_exact_moments_give_the_mixture(method, d, kind):
    rng = np.random.default_rng(0)
    for _ in range(30):
        truth = random_truth(rng, kind, d)
        fit = gaussians.fit(exact_points(truth), method=method)
        assert fit.status == jm.Status.OK
        assert fit.mixture.distance(truth) < 1e-4


@pytest.mark.parametrize("d", [1, 3])
def test_one_gaussian_leaves_a_spare_component(d):
    same = gaussians.Mixture([0.5, 0.5], np.ones((2, d)), [4 * np.eye(d)] * 2)
    fit = gaussians.fit(exact_points(same), method="moments")
    assert fit.status == jm.Status.FEWER_COMPONENTS
    np.testing.assert_array_equal(fit.mixture.weights, [1, 0])
    np.testing.assert_allclose(fit.mixture.covariances, same.covariances, atol=1e-10)


def test_tied_projections_in_another_direction():
    rng = np.random.default_rng(1)
    truth = random_truth(rng, "equal covariances", 3)
    tied = functools.partial(gaussians.fit, method="projections", covariance="tied", seed=7)
    assert tied(exact_points(truth)).mixture.distance(truth) < 1e-6
    unequal = tied(exact_points(random_truth(rng, "general", 3))).mixture
    np.testing.assert_array_equal(*unequal.covariances)


@pytest.mark.parametrize("method", ["moments", "projections"])
def test_noisy_estimates_are_valid_mixtures(method):
    rng = np.random.default_rng(2)
    for _ in range(40):
        data = gaussians.points(rng.standard_t(4, size=(128, 3)))
        fit = gaussians.fit(data, method=method)
        assert np.linalg.eigvalsh(fit.mixture.covariances).min() > 0
        assert fit.mixture.weights.sum() == pytest.approx(1)
        assert fit.log_likelihood == pytest.approx(fit.mixture.log_likelihood(data), rel=1e-6)


def test_crabs_give_the_root_that_the_sixth_moment_picks(real_data):
    crabs = real_data("gaussians/pearson_crabs")
    fitted = gaussians.fit(
        gaussians.points(crabs["midpoint"], crabs["count"]), method="moments"
    ).mixture
    np.testing.assert_allclose(fitted.weights, [0.42406, 0.57594], atol=6e-6)
    np.testing.assert_allclose(fitted.means.ravel(), [0.63109, 0.65471], atol=6e-6)
    np.testing.assert_allclose(fitted.covariances.ravel() ** 0.5, [0.01805, 0.01244], atol=6e-6)


def test_simulated_errors_fall_with_the_root_of_m():
    truth = gaussians.Mixture([0.3, 0.7], [0, 3], [1, 0.5])
    moments = functools.partial(gaussians.fit, method="moments")
    errors = [jm.simulate(0, truth, moments, m=m, n_replicates=200).errors for m in (250, 4000)]
    assert np.median(errors[0]) / np.median(errors[1]) == pytest.approx(4, rel=0.25)


def test_projections_refuse_many_dimensions():
    with pytest.raises(ValueError, match="past the limit of 30"):
        gaussians.fit(gaussians.points(np.eye(64, 31)), method="projections")


@pytest.mark.parametrize("method", ["moments", "projections"])
def test_moment_methods_lower_for_cuda(lowers_for_cuda, method):
    lowers_for_cuda(
        lambda x: gaussians.fit(gaussians.points(x), method=method), np.ones((2, 16, 2))
    )
