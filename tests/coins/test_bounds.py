"""`coins.bounds`, against a published table and an independent solver."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from bench.bands import independent_band
from jaxmix import Status, coins

TRUTH = coins.Mixture([0.3, 0.7], [0.2137, 0.6421])
X = np.array([0.1, 0.2136, 0.2137, 0.4, 0.6421, 0.8])


def test_lord_and_cressies_table(real_coins, real_data):
    table = real_data("coins/lord_cressie_published").drop_nulls("lower")
    found = coins.bounds(real_coins("lord_cressie"), lambda bias: bias, (table["successes"], 20))
    np.testing.assert_allclose(
        [found.low, found.high], [table["lower"], table["upper"]], atol=0.003
    )


def test_the_band_is_that_of_an_independent_solver():
    data = TRUTH.sample(0, 5000, 6)
    band = coins.cdf_band(data, X)
    np.testing.assert_allclose([band.low, band.high], independent_band(data, X), atol=0.003)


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


@pytest.mark.parametrize("n_odd", [0, 1])
def test_very_rare_heads_still_bound_the_mean(n_odd):
    found = coins.bounds(coins.from_counts([1000 - n_odd, n_odd, 0, 0, 0, 0]), _bias)
    # At the most, every coin that can show heads always does.
    exact = stats.binomtest(n_odd, 1000).proportion_ci().high
    assert found.low == pytest.approx(0, abs=1e-9)
    assert exact < found.high < 1.4 * exact


def _bias(bias):
    return bias
