"""Sample complexity against the normal formula, and on curves whose crossing is known."""

import math

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxmix as jm
from jaxmix import coins, dice, gaussians
from jaxmix._inference import crossing

FAIR = coins.Mixture([0.5, 0.5], [0.5, 0.5])  # one coin, in the shape of the other truths


def pooled(data):
    return coins.Mixture([1.0], (data.counts @ data.heads / (data.counts @ data.tosses))[None])


def normal_formula(accuracy, probability=0.9, deviation=0.5):
    return (stats.norm.ppf((1 + probability) / 2) * deviation / accuracy) ** 2


def assert_finds(result, m):
    low, high = result.confidence_interval
    assert result.reached
    assert 0.9 * result.m <= low <= result.m <= high <= 1.1 * result.m
    assert result.m == pytest.approx(m, rel=0.15)


@pytest.mark.parametrize(("accuracy", "probability"), [(0.01, 0.9), (2e-6, 0.9), (0.003, 0.5)])
def test_one_coin_follows_the_normal_formula(accuracy, probability):
    result = jm.sample_complexity(
        0, FAIR, pooled, accuracy=accuracy, probability=probability, aperture=1
    )
    assert_finds(result, normal_formula(accuracy, probability))
    assert np.all(np.diff(result.curve.m) > 0)


def test_the_same_key_gives_the_same_answer_and_compiles_nothing(compilations):
    first = jm.sample_complexity(1, FAIR, pooled, accuracy=0.01, aperture=1)
    compilations.clear()
    again = jm.sample_complexity(1, FAIR, pooled, accuracy=0.01, aperture=1)
    assert first[:3] == again[:3]
    assert not compilations


def test_a_floor_is_not_reached():
    two = coins.Mixture([0.5, 0.5], [0.4, 0.6])
    result = jm.sample_complexity(0, two, pooled, accuracy=0.05, aperture=1)
    assert (result.reached, result.m) == (False, math.inf)
    assert result.message.startswith("not reached")
    assert result.curve.m[-1] == 10**12
    assert result.curve.error[-1] == pytest.approx(0.1, abs=1e-4)


def test_failures_are_misses():
    result = jm.sample_complexity(
        0, FAIR, pooled, accuracy=0.1, aperture=1, error=lambda fit, truth: jnp.nan, max_m=1000
    )
    assert "{0} of {0} fits fail".format(result.curve.n_replicates[-1]) in result.message
    assert result.curve.m[-1] == 1000


def test_a_host_estimator_of_gaussians_with_its_own_error():
    def centre(data):
        return gaussians.Mixture([1.0], [np.average(data.x[:, 0], weights=data.counts)], [1.0])

    result = jm.sample_complexity(
        0,
        gaussians.Mixture([1.0], [0.0], [1.0]),
        centre,
        accuracy=0.15,
        error=lambda fit, truth: abs(fit.means - truth.means).sum(),
        vectorized=False,
    )
    assert_finds(result, normal_formula(0.15, deviation=1))


def test_dice():
    def frequencies(data):
        rolls = data.repeats * data.counts[None]
        totals = jnp.zeros(2).at[data.faces].add(rolls)
        return dice.Mixture([1.0], totals[None] / totals.sum())

    truth = dice.Mixture([1.0], [[0.5, 0.5]])
    result = jm.sample_complexity(0, truth, frequencies, accuracy=0.03, aperture=2, initial_m=2000)
    assert_finds(result, normal_formula(0.03) / 2)


def search(chance, seed=0, budget=100_000):
    rng = np.random.default_rng(seed)

    def measure(m, count):
        return np.where(rng.random(count) < chance(m), 0.0, 2.0)

    return crossing.search(measure, 1.0, 0.9, 0.1, 256, 10**12, budget)


def test_the_interval_covers():
    def chance(m):
        return 2 * stats.norm.cdf(0.02 * math.sqrt(m)) - 1

    intervals = [search(chance, seed).confidence_interval for seed in range(40)]
    assert sum(low <= normal_formula(0.01) <= high for low, high in intervals) >= 34


@pytest.mark.parametrize("edge", [1, 2, 7, 5000, 9 * 10**11])
def test_a_cliff(edge):
    result = search(lambda m: m >= edge)
    low, high = result.confidence_interval
    assert low <= edge <= high
    assert high - low <= max(0.2 * result.m, 2)


def test_a_plateau_just_short_is_not_reached():
    assert not search(lambda m: 0.86).reached


def test_a_chance_that_levels_off():
    def rising_to(ceiling):
        return lambda m: ceiling * (2 * stats.norm.cdf(0.02 * math.sqrt(m)) - 1)

    assert not any(search(rising_to(0.895), seed).reached for seed in range(8))
    intervals = [search(rising_to(0.92), seed).confidence_interval for seed in range(20)]
    assert sum(low <= normal_formula(0.01, 0.9 / 0.92) <= high for low, high in intervals) >= 17


def test_a_flat_curve_says_that_its_interval_is_wide():
    result = search(lambda m: stats.norm.cdf(0.1 * math.log(m)), budget=3000)
    assert "raise max_replicates" in result.message


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"accuracy": 0}, "accuracy"),
        ({"probability": 1}, "probability"),
        ({"probability": 1 - 1e-9}, "max_replicates"),
        ({"precision": 0}, "precision"),
        ({"max_m": 10**13}, "past the limit"),
        ({"aperture": None}, "aperture"),
        ({"error": lambda fit, truth: fit.biases}, "one number"),
    ],
)
def test_bad_arguments(options, cause):
    with pytest.raises(ValueError, match=cause):
        jm.sample_complexity(0, FAIR, pooled, **{"accuracy": 0.1, "aperture": 1} | options)
