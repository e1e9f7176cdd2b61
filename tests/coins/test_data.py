"""Histograms and mixtures of coins."""

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from jaxmix import coins

TRUTH = coins.Mixture([0.4, 0.6], [0.3, 0.7])
records = st.lists(st.tuples(st.integers(0, 90), st.integers(0, 90), st.integers(1, 3)), min_size=1)


def cells(data):
    rows = zip(
        *(np.asarray(x).tolist() for x in (data.heads, data.tosses, data.counts)), strict=True
    )
    return [row for row in rows if row[2]]


@given(records)
def test_order_and_repeats_do_not_matter(rows):
    heads, tails, counts = np.array(rows).T
    repeated = (np.repeat(x, counts)[::-1] for x in (heads, heads + tails))
    data = coins.histogram(heads, heads + tails, counts)
    assert cells(data) == cells(coins.histogram(*repeated))
    assert data.m == counts.sum()


@given(records)
def test_groups_are_the_histograms_of_their_rows(rows):
    heads, tails, group = np.array(rows).T
    data = coins.histogram(heads, heads + tails, by=pd.Series(group).astype(str))
    assert list(data.groups) == sorted(set(group.astype(str)))
    for i, label in enumerate(data.groups):
        own = group == int(label)
        assert cells(data[i]) == cells(coins.histogram(heads[own], (heads + tails)[own]))


@pytest.mark.parametrize("column", [list, np.array, jax.numpy.array, pd.Series, pl.Series])
def test_any_kind_of_column(column):
    assert cells(coins.histogram(column([1, 2, 1]), column([3, 3, 3]))) == [(1, 3, 2), (2, 3, 1)]


@pytest.mark.parametrize("options", [{}, {"max_tosses": 9}])
def test_histogram_under_vmap(options, x64):
    tosses = np.random.default_rng(0).integers(0, 10, (3, 40))
    heads = np.random.default_rng(1).binomial(tosses, 0.4)
    heads[1, 7] = 10
    data = jax.jit(jax.vmap(lambda h, n: coins.histogram(h, n, **options)))(heads, tosses)
    assert cells(data[2]) == cells(coins.histogram(heads[2], tosses[2]))
    assert np.isnan(data.m).tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 4], 3), "heads must not exceed tosses, but row 1 has 4"),
        (([1, -1], 3), "heads must be finite and at least 0, but row 1"),
        (([1.5], 3), "heads must be whole numbers, but row 0 has 1.5"),
        (([1, 1], [2, 2.5]), "tosses must be whole numbers, but row 1"),
        (([1, np.nan], 3), "heads must be finite.*row 1 has nan"),
        (([[1, 1], [1, 5]], 3), "row 1 of batch member 1"),
        (([1], [3], [-2]), "counts must be finite and at least 0"),
        (([1], [3], [0]), "at least one unit"),
        (([], []), "empty"),
        (([1, 2], [3, 3, 3]), "one length"),
        ((["a"], 3), "heads must be an array of numbers"),
        (([1, 2], 3, None, ["a", None]), "by must not be missing, but is in row 1"),
    ],
)
def test_bad_records_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        coins.histogram(*arguments)


@pytest.mark.parametrize(
    ("weights", "biases", "message"),
    [([0.5, 0.6], [0, 1], "sum to 1"), ([1], [1.5], "biases must lie"), ([1], [0, 1], "one entry")],
)
def test_bad_mixtures_are_named(weights, biases, message):
    with pytest.raises(ValueError, match=message):
        coins.Mixture(weights, biases)


def test_distance_matches_scipy():
    rng = np.random.default_rng(0)
    a, b = (coins.Mixture(rng.dirichlet(np.ones(k), 9), rng.uniform(size=(9, k))) for k in (3, 40))
    pairs = zip(a.biases, b.biases, a.weights, b.weights, strict=True)
    np.testing.assert_allclose(
        a.distance(b), [stats.wasserstein_distance(*x) for x in pairs], 1e-12
    )


def test_likelihood_and_posteriors_follow_bayes_rule():
    heads, tosses = np.array([0, 3, 2]), np.array([0, 4, 90])
    joint = stats.binom.pmf(heads[:, None], tosses[:, None], TRUTH.biases) * TRUTH.weights
    posterior, data = joint / joint.sum(1, keepdims=True), coins.histogram(heads, tosses)
    assert TRUTH.log_likelihood(data) == pytest.approx(np.log(joint.sum(1)).sum())
    np.testing.assert_allclose(TRUTH.posterior(data), posterior)
    np.testing.assert_allclose(TRUTH.posterior_mean(heads, tosses), posterior @ TRUTH.biases)
    np.testing.assert_allclose(TRUTH.posterior_cdf(heads, tosses, 0.5), posterior[:, 0])
    assert TRUTH.posterior_quantile(heads, tosses, [[0.3], [0.5]]).tolist() == [
        [0.3, 0.7, 0.3],
        [0.7, 0.7, 0.3],
    ]
    further = stats.binom.pmf(np.arange(3), 2, TRUTH.biases[:, None])
    np.testing.assert_allclose(TRUTH.predictive(heads, tosses, 2), posterior @ further)
    np.testing.assert_allclose(TRUTH.cdf([0.29, 0.3, 1]), [0, 0.4, 1])


def test_a_spare_component_takes_the_place_that_is_left():
    fitted = coins.Mixture([0.6, 0.4, 0], [0.2, 0.5, 0.2])
    assert fitted.align(coins.Mixture([0.3, 0.3, 0.4], [0.5, 0.8, 0.2])).weights.tolist() == [
        0.4,
        0,
        0.6,
    ]


def test_samples_by_cell_have_the_expected_counts():
    apertures = {2: 1, 5: 3}
    drawn, expected = TRUTH.sample(0, 10**12, apertures), TRUTH.expected(10**12, apertures)
    assert drawn.m == 10**12
    assert stats.chisquare(drawn.counts, expected.counts).pvalue > 1e-3


def test_samples_by_coin_have_the_right_distribution():
    drawn = TRUTH.sample(0, 2000, 10**6)
    assert drawn.n_rows < 3000
    heads = np.repeat(drawn.heads, drawn.counts.astype(int))
    result = stats.kstest(
        heads, lambda x: stats.binom.cdf(x[:, None], 10**6, TRUTH.biases) @ TRUTH.weights
    )
    assert len(heads) == 2000
    assert result.pvalue > 1e-3


@pytest.mark.parametrize("longest", [7, 200, 10**6])
def test_sample_like_keeps_the_coins_at_each_aperture(longest):
    drawn = TRUTH.sample_like(
        0, coins.histogram([0, 1, 2, 2], [0, 3, 3, longest], [2, 100, 200, 900])
    )
    assert [drawn.counts[drawn.tosses == n].sum() for n in (0, 3, longest)] == [2, 300, 900]
    assert drawn.counts @ drawn.heads / (drawn.counts @ drawn.tosses) == pytest.approx(
        0.54, abs=0.03
    )


def test_a_table_of_one_column_is_not_crossed_with_a_column():
    table = pd.DataFrame({"heads": [0, 1, 2], "tosses": [2, 3, 4]})
    with pytest.raises(ValueError, match="pair every row with every other"):
        coins.histogram(table[["heads"]], table["tosses"])


def test_sorted_rows_never_pass_for_the_callers():
    heads, tosses = np.array([90, 3, 40]), np.array([100, 70, 80])
    assert len(TRUTH.posterior(coins.histogram(heads, tosses))) != 3
    assert len(TRUTH.posterior(coins.histogram([2, 0, 1], 2))) != 3
    joint = TRUTH.weights * stats.binom.pmf(heads[:, None], tosses[:, None], TRUTH.biases)
    in_order = joint / joint.sum(1, keepdims=True)
    np.testing.assert_allclose(TRUTH.posterior_weights(heads, tosses), in_order, 1e-9)
    np.testing.assert_allclose(
        TRUTH.posterior(coins.histogram(heads[1:], tosses[1:])), in_order[1:]
    )
