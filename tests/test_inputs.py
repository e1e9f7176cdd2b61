"""Arrays as users have them, and arguments from the wrong family."""

import itertools
from decimal import Decimal
from functools import partial

import jax
import numpy as np
import polars as pl
import pytest
from scipy import sparse

import jaxmix as jm
from jaxmix import Status, coins, dice, gaussians

MIXTURES = {
    coins: coins.Mixture([1], [0.3]),
    dice: dice.Mixture([1], [[0.5, 0.5]]),
    gaussians: gaussians.Mixture([1], [0], [1]),
}
DATA = {
    coins: coins.from_counts([3, 4, 5, 6]),
    dice: dice.rolls([[0, 1, 1], [0, 0, 1]]),
    gaussians: gaussians.points([1, 2, 4, 8]),
}
ESTIMATORS = {
    coins: [
        partial(coins.fit, k=1),
        coins.fit_distribution,
        coins.aperture_test,
        partial(coins.moments, order=1),
        partial(coins.cdf_band, x=0.5),
        partial(coins.goodness_of_fit, mixture=MIXTURES[coins]),
    ],
    dice: [partial(dice.fit, k=1), dice.fit_segment, partial(MIXTURES[dice].predict, top=1)],
    gaussians: [gaussians.fit],
}


@pytest.mark.parametrize(("own", "other"), list(itertools.permutations(DATA, 2)))
def test_another_familys_data_or_mixture_is_named(own, other):
    mixture, family = MIXTURES[own], own.__name__.removeprefix("jaxmix.")
    methods = [mixture.log_likelihood, mixture.posterior, partial(mixture.sample_like, 0)]
    for call in [*methods, *ESTIMATORS[own], partial(jm.bootstrap, 0, estimator=lambda _: mixture)]:
        with pytest.raises(ValueError, match=f"data must be {family} data, not a"):
            call(DATA[other])
    for call in (mixture.distance, mixture.align):
        with pytest.raises(ValueError, match=f"must be a {family}.Mixture, not a .*Mixture"):
            call(MIXTURES[other])
        with pytest.raises(ValueError, match=r"not a Fit; pass its \.mixture"):
            call(jm.Fit(mixture, 0.0, 0, {}))


@pytest.mark.parametrize(
    ("build", "values"),
    [
        (lambda x: coins.Mixture(x, x), [0.5, 0.5]),
        (lambda x: dice.Mixture(x[0], x), [[0.5, 0.5]] * 2),
        (lambda x: dice.Segment(x, coins.Mixture(x[0], x[1])), [[0.5, 0.5]] * 2),
        (lambda x: gaussians.Mixture(x, x, x), [0.5, 0.5]),
        (coins.from_counts, [1.0, 2.0]),
        (lambda x: coins.histogram(x, x, x, by=x), [1.0, 2.0]),
        (lambda x: dice.rolls(x, counts=x[0]), [[1.0, 2.0]] * 2),
        (dice.rolls, np.int32([[1], [2]])),
        (lambda x: dice.from_counts(x, counts=x[0]), [[1.0, 2.0]] * 2),
        (dice.from_counts, [[[1.0, 2.0]] * 2] * 2),
        (lambda x: dice.from_pairs(x, x, x), [1.0, 2.0]),
        (lambda x: gaussians.points(x, x), [1.0, 2.0]),
        (gaussians.points, np.ones((16, 2))),
    ],
)
def test_a_reused_buffer_changes_nothing(build, values):
    built = build(buffer := np.array(values))
    for array in [*jax.tree.leaves(built), *built.labels.values()]:
        assert not np.shares_memory(array, buffer)


def test_points_are_copied_once_for_all_calls():
    data = gaussians.points(np.arange(5000.0))
    padded = data.padded(batched=False)
    assert np.shares_memory(padded.x, data.x)
    assert padded.n_rows > data.n_rows
    assert padded.x.sum() == data.x.sum()


@pytest.mark.parametrize("labels", [[1, 2, 3], ["a", "b", "c"], [Decimal(1)] * 3])
def test_masked_labels_are_refused(labels):
    masked = np.ma.array(labels, mask=[0, 1, 0])
    with pytest.raises(ValueError, match="by must not be missing, but is in row 1"):
        coins.histogram([0, 1, 2], 2, by=masked)
    with pytest.raises(ValueError, match="items must not be missing, but is in row 1"):
        dice.from_pairs([0, 0, 1], masked)
    assert coins.histogram([0, 1, 2], 2, by=np.ma.array(labels)).m.sum() == 3


def test_a_list_of_masked_rows_keeps_its_masks():
    with pytest.raises(ValueError, match="x must be finite, but row 1"):
        gaussians.points(list(np.ma.masked_equal([[1, 2], [3, 4]], 4)))


@pytest.mark.parametrize("kind", [pl.Int128, pl.Decimal(38, 2)])
def test_wide_polars_columns_are_read(kind):
    column = pl.Series("a", [2, 1, 2]).cast(kind)
    data = coins.histogram(column, column, by=column)
    assert (data.groups.tolist(), data.m.tolist()) == ([1, 2], [1, 2])
    assert coins.histogram(column, 3).counts.tolist() == [0, 1, 2, 0]
    assert gaussians.points(pl.DataFrame({"a": column, "b": 0.5})).x[1].tolist() == [1, 0.5]
    with pytest.raises(ValueError, match="row 1"):
        coins.histogram(pl.Series([2, None]).cast(kind), 2)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_numpy_matrices_are_read():
    matrix = sparse.csr_matrix([[1, 2], [3, 4], [1, 0]]).todense()
    assert type(gaussians.points(matrix).x) is np.ndarray
    assert coins.histogram([0, 1, 2], 2, by=matrix[:, 0]).m.tolist() == [2, 1]


def test_a_traced_fraction_of_a_coin_is_invalid(x64):
    def status(m):
        return coins.fit(MIXTURES[coins].sample(0, m, 3), 1).status

    found = jax.vmap(status)(np.array([100, 100.5, -3]))
    assert found.tolist() == [Status.OK, Status.INVALID_DATA, Status.INVALID_DATA]
