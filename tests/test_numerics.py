"""The building blocks, against SciPy, NumPy and mpmath."""

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from scipy import linalg, optimize, stats

from jaxmix import numerics
from jaxmix.coins.inversion import program_p
from jaxmix.numerics import chi_square
from jaxmix.numerics.assignment import best_matching
from jaxmix.numerics.elementary import log, sin, stirling_error
from jaxmix.numerics.interpolation import interpolate
from jaxmix.numerics.lanes import lanewise, tiled, until_done
from jaxmix.numerics.polynomials import roots


def test_matrices_broadcast_and_match_scipy():
    values = np.random.default_rng(0).uniform(size=(2, 6))
    np.testing.assert_array_equal(
        numerics.hankel(values)[1], linalg.hankel(values[1, :3], values[1, 2:])
    )
    np.testing.assert_allclose(
        numerics.vandermonde(values, 4)[1], np.vander(values[1], 4, True), 1e-14
    )
    with pytest.raises(ValueError, match=r"moments must be finite.*\[1\]"):
        numerics.hankel([1, np.nan])


@pytest.mark.parametrize("k", [2, 4, 7])
def test_simplex_least_squares_matches_scipy(k):
    rng = np.random.default_rng(k)
    matrices = numerics.vandermonde(rng.uniform(size=(40, k)), 2 * k)
    noise = rng.normal(size=(40, 2 * k)) * 10 ** rng.uniform(-8, -1, (40, 1))
    targets = np.einsum("rk,rkn->rn", rng.dirichlet(np.full(k, 0.3), 40), matrices) + noise
    found = numerics.simplex_least_squares(matrices, targets)
    assert found.min() >= 0
    for weights, matrix, target in zip(found, matrices, targets, strict=True):
        # On the simplex y @ A - b = y @ (A - b), so rescaled nonnegative least squares solves it.
        best = optimize.nnls(np.vstack([(matrix - target).T, np.ones(k)]), np.eye(2 * k + 1)[-1])[0]
        losses = [np.linalg.norm(y @ matrix - target) for y in (weights, best / best.sum())]
        assert losses[0] <= losses[1] * (1 + 1e-6) + 1e-12
        assert weights.sum() == pytest.approx(1, abs=1e-14)


@pytest.mark.parametrize("k", [2, 4])
def test_program_p_matches_scipy(k, x64):
    rng = np.random.default_rng(k)
    for error in [1e-2, 1e-4, 1e-6, 0.0]:
        moments = np.vander((np.arange(k) + rng.uniform(0.3, 0.7, k)) / k, 2 * k, True).mean(0)
        matrix, eye = numerics.hankel(moments), np.eye(k)
        free, last = np.hstack([matrix[:, :k], -matrix[:, :k]]), matrix[:, k]
        rows = np.block([[free, -eye], [-free, -eye], [np.zeros(2 * k), np.ones(k)]])
        limits = np.concatenate([-last, last, [2**k * error]])
        best = optimize.linprog(np.r_[np.ones(2 * k), np.zeros(k)], 1e4 * rows, 1e4 * limits)
        found = np.asarray(jax.jit(program_p)(moments, error))
        assert np.abs(found).sum() == pytest.approx(best.fun + 1, rel=1e-6)
        assert np.abs(matrix @ found).sum() <= 2**k * error + 1e-10


def test_roots_match_numpy(x64):
    coefficients = np.vstack([np.ones(50), np.random.default_rng(0).normal(size=(9, 50))])
    for found, polynomial in zip(
        np.asarray(roots(coefficients + 0j)).T, coefficients.T, strict=True
    ):
        assert np.abs(found[:, None] - np.roots(polynomial)).min(0).max() < 1e-9


@pytest.mark.parametrize("n_knots", [2, 3, 64, 259])
def test_interpolation_matches_numpy(x64, n_knots):
    rng = np.random.default_rng(n_knots)
    knots, values = np.sort(rng.uniform(size=n_knots)), rng.normal(size=n_knots)
    knots[1 : n_knots // 8] = knots[0]  # intervals of no width
    x = np.concatenate([rng.uniform(-0.2, 1.2, 500), knots[n_knots // 8 :]])
    found = interpolate(*map(jnp.asarray, (x, knots, values)))
    np.testing.assert_allclose(found, np.interp(x, knots, values), atol=1e-12)


def test_elementary_functions_are_exact_to_rounding(x64):
    x = np.concatenate([np.geomspace(1e-300, 1e300, 999), 1 + np.linspace(-1e-3, 1e-3, 100)])
    np.testing.assert_allclose(log(jnp.asarray(x)), np.log(x), rtol=5e-16)
    angles = np.append(np.linspace(-np.pi / 2, np.pi / 2, 999), np.geomspace(1e-300, 1, 99))
    np.testing.assert_allclose(sin(jnp.asarray(angles)), np.sin(angles), rtol=5e-16)
    whole = [1, 2, 15, 16, 17, 1000]
    with mpmath.workdps(40):
        exact = [
            float(
                mpmath.log(
                    mpmath.factorial(n) / (n / mpmath.e) ** n / mpmath.sqrt(2 * mpmath.pi * n)
                )
            )
            for n in whole
        ]
    np.testing.assert_allclose(stirling_error(jnp.array(whole, float)), exact, atol=1e-14, rtol=0)


def test_chi_square_quantile_matches_scipy(x64):
    freedom = np.array([1.0, 2, 20, 59])
    for level in (0.5, 0.95, 0.9999):
        np.testing.assert_allclose(
            chi_square.quantile(level, freedom), stats.chi2.ppf(level, freedom), 1e-9
        )


@pytest.mark.parametrize("k", [3, 6])
def test_best_matching_matches_scipy(k, x64):
    cost = np.random.default_rng(k).uniform(size=(k, k))
    np.testing.assert_array_equal(
        best_matching(jnp.asarray(cost)), optimize.linear_sum_assignment(cost.T)[1]
    )


def test_lane_drivers_under_nested_vmap_with_ragged_tiles(x64):
    def kernel(x, factor):
        x = tiled(jnp.multiply, x, factor, width=4)
        return until_done(lambda x: x / 2, lambda x: x >= 1, x, width=4)

    x, factors = np.geomspace(1, 1e6, 15).reshape(3, 5), np.arange(1.0, 4)
    found = jax.vmap(jax.vmap(lanewise(kernel), (0, None)))(x, factors)
    np.testing.assert_array_equal(found, np.frexp(x * factors[:, None])[0])
