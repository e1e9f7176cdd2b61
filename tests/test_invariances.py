"""What must not change an answer: the order, names, units, grouping and container of the rows.

Each estimator sees one shape, so it compiles once. The families' own tests hold the default
estimators of dice and Gaussians to single cases of the same laws.
"""

import datetime as dt

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from jaxmix import coins, dice, gaussians

generators = st.integers(0, 2**32).map(np.random.default_rng)
tables = arrays(int, 8, elements=st.integers(0, 1000)).filter(np.any)
COLUMNS = [list, tuple, jnp.array, pd.Series, pl.Series, lambda x: pd.Series(x).convert_dtypes()]
FRAMES = [np.ndarray.tolist, jnp.array, pd.DataFrame, lambda x: pl.DataFrame(x, orient="row")]


@given(tables, st.sampled_from([1, 7, 1000]))
def test_coins_mirror_heads_for_tails_and_ignore_a_common_factor(counts, factor):
    data, mirrored = coins.from_counts(counts), coins.from_counts(factor * counts[::-1])
    fit, other = coins.fit(data, 2), coins.fit(mirrored, 2)
    back = coins.Mixture(other.mixture.weights, 1 - other.mixture.biases)
    # Symmetric tables have two maxima, so the likelihood is what must agree.
    assert back.log_likelihood(data) == pytest.approx(fit.log_likelihood, abs=0.01)
    assert other.log_likelihood / factor == pytest.approx(fit.log_likelihood, abs=0.01)


@given(generators)
def test_dice_ignore_order_and_names_and_take_counts_for_repeats(rng):
    mixture = dice.Mixture([0.3, 0.7], rng.dirichlet(np.ones(6), 2))
    faces, counts = rng.integers(0, 6, (12, 3)), rng.permutation([0, 1, 2, 3] * 3)
    data = dice.rolls(faces, 6, counts=counts)

    names, rows = rng.permutation(6), rng.permutation(np.repeat(np.arange(12), counts))
    other = dice.rolls(names[rng.permuted(faces[rows], axis=1)], 6)
    renamed = dice.Mixture([0.3, 0.7], mixture.probabilities[:, np.argsort(names)])
    assert renamed.log_likelihood(other) == pytest.approx(mixture.log_likelihood(data))
    np.testing.assert_allclose(renamed.posterior(other), mixture.posterior(data)[rows])


@given(st.lists(st.tuples(st.integers(0, 4), st.text(max_size=2), st.integers(1, 3)), min_size=1))
def test_a_log_ignores_the_order_and_the_splitting_of_its_lines(lines):
    data = dice.from_pairs(*zip(*lines, strict=True))
    single = [(unit, item) for unit, item, repeats in lines[::-1] for _ in range(repeats)]
    other = dice.from_pairs(*zip(*single, strict=True))
    assert data.items.tolist() == other.items.tolist() == sorted({line[1] for line in lines})
    np.testing.assert_array_equal(data.to_sparse().toarray(), other.to_sparse().toarray())


@given(generators, st.floats(-8, 8), st.floats(-1000, 1000), st.sampled_from([-1, 1]))
def test_gaussians_follow_affine_maps_and_take_counts_for_repeats(rng, power, shift, sign):
    x = rng.normal(size=120) + 5 * (rng.random(120) < 0.3)
    counts, scale = rng.permutation([0, 1, 2] * 40), sign * 10**power
    mapped = scale * (rng.permutation(np.repeat(x, counts)) + shift)
    fit = gaussians.fit(gaussians.points(x, counts), method="moments")
    other = gaussians.fit(gaussians.points(mapped), method="moments")
    back = other.mixture
    np.testing.assert_allclose(back.weights[::sign], fit.mixture.weights, atol=1e-6)
    np.testing.assert_allclose(back.means[::sign] / scale - shift, fit.mixture.means, atol=1e-6)
    assert other.log_likelihood + 120 * np.log(abs(scale)) == pytest.approx(fit.log_likelihood)


def assert_same(found, wanted):
    assert jax.tree.structure(found) == jax.tree.structure(wanted)
    jax.tree.map(np.testing.assert_array_equal, (found, found.labels), (wanted, wanted.labels))


@pytest.mark.parametrize("column", COLUMNS)
@pytest.mark.parametrize(
    ("build", "arguments"),
    [
        (coins.histogram, [[1, 2, 1], [3, 3, 4], [1.5, 2, 0], [7, 5, 7]]),
        (coins.from_counts, [[4, 0, 2]]),
        (coins.Mixture, [[0.25, 0.75], [0.5, 1.0]]),
        (dice.from_pairs, [[7, 5, 7], [2, 2, 9], [1, 2, 3]]),
        (gaussians.points, [[0.5, -2.0], [1, 3]]),
        (gaussians.Mixture, [[0.25, 0.75], [0, 1], [1, 4]]),
    ],
)
def test_any_kind_of_column(build, arguments, column):
    arguments = list(map(np.array, arguments))
    assert_same(build(*(column(x.tolist()) for x in arguments)), build(*arguments))


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize(
    "build",
    [
        coins.from_counts,
        dice.rolls,
        dice.from_counts,
        gaussians.points,
        lambda table: dice.Mixture([0.5, 0.5], table),
        lambda table: dice.Segment(table, coins.Mixture([1], [0.5])),
        lambda table: gaussians.Mixture([0.5, 0.5], table, [np.eye(3)] * 2),
    ],
)
def test_any_kind_of_table(build, frame):
    table = np.array([[0, 1, 0], [1, 0, 0]])
    assert_same(build(frame(table)), build(table))


LABELS = [
    list,
    np.array,
    pd.Series,
    pl.Series,
    pd.Categorical,
    lambda x: pl.Series(x).to_pandas(use_pyarrow_extension_array=True),
]


@pytest.mark.parametrize("column", LABELS)
@pytest.mark.parametrize(
    "levels", [["007", "7"], [-1, 2**60], [dt.date(2020, 1, 1), dt.date(2020, 1, 2)]]
)
def test_labels_in_any_kind_of_column(levels, column):
    labels = [levels[1], levels[0], levels[1]]
    assert coins.histogram([0, 1, 1], 1, by=column(labels)).groups.tolist() == levels
    later = dice.from_pairs([0, 0, 0], column(labels), like=dice.from_pairs([0, 0], levels))
    assert later.to_sparse().toarray().tolist() == [[1, 2]]


@pytest.mark.parametrize("column", [list, pd.Series, pl.Series, pd.array])
def test_a_missing_value_is_named_in_any_kind_of_column(column):
    for build in (coins.from_counts, gaussians.points, lambda x: dice.from_pairs([0, 0, 0], x)):
        with pytest.raises(ValueError, match="row 1"):
            build(column([1, None, 2]))


DAYS = np.array(["2020-01-01", "2020-01-02"], "M8[D]")
DATES = [DAYS, DAYS.astype("M8[ns]"), pl.Series(DAYS.astype("M8[us]")), DAYS.tolist()]


@pytest.mark.parametrize("later", DATES)
@pytest.mark.parametrize("first", DATES)
def test_dates_match_whatever_their_unit(first, later):
    like = dice.from_pairs([0, 0], first)
    assert dice.from_pairs([0], later[1:], like=like).to_sparse().toarray().tolist() == [[0, 1]]
    with pytest.raises(ValueError, match="labels such as"):
        dice.from_pairs([0], [18262], like=dice.from_pairs([0, 0], DAYS))
