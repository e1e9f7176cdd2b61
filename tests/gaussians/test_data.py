"""Points: reading them, refusing bad ones, resampling and sampling."""

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

from jaxmix import gaussians

PAIR = gaussians.Mixture([0.3, 0.7], [[0, 1], [4, -1]], [[[1, 0.5], [0.5, 2]], [[3, -1], [-1, 1]]])


@pytest.mark.parametrize("kind", [list, np.float32, pd.Series, pl.Series, jax.numpy.array])
def test_a_column_is_points_on_a_line(kind):
    data = gaussians.points(kind([1.0, 2.5, 4.0]))
    assert data.x.dtype == np.float64
    assert data.x.tolist() == [[1.0], [2.5], [4.0]]
    assert (data.m, data.dimension, data.max_k) == (3, 1, 2)


def test_max_k_counts_units_and_dimensions():
    assert [gaussians.points(np.eye(m, 3)).max_k for m in (3, 4, 5, 9)] == [0, 1, 2, 2]
    assert gaussians.points([0, 1], counts=[5, 5]).max_k == 2


@pytest.mark.parametrize(
    ("x", "counts", "message"),
    [
        ([[1, 2], [3, np.nan]], None, "x must be finite, but row 1 has nan"),
        ([1, np.inf], None, "x must be finite, but row 1 has inf"),
        ([1, 2], [1, -1], "counts must be finite and at least 0, but row 1 has -1"),
        ([1, 2], [0, 0], "at least one unit"),
        ([1, 2], [1, 1, 1], "one entry for each row"),
        (np.ones((2, 5, 1)), np.ones((3, 5)), "batch axes do not match"),
        ([], None, "not be empty"),
        (["a"], None, "x must be an array of numbers"),
        (np.ones((3, 101)), None, "past the limit of 100"),
    ],
)
def test_bad_points_are_named(x, counts, message):
    with pytest.raises(ValueError, match=message):
        gaussians.points(x, counts)


@pytest.mark.parametrize("counts", [[1, 0, 1, 1, 0, 1], [5, 0, 1, 30, 0, 4]])
def test_resamples_are_multinomial(counts):
    counts, n = np.array(counts, float), 4000
    drawn = gaussians.points(np.arange(6), np.tile(counts, (n, 1))).resample(0).counts
    law = stats.multinomial(counts.sum(), counts / counts.sum())
    assert np.all(drawn.sum(1) == counts.sum())
    assert not drawn[:, counts == 0].any()
    np.testing.assert_allclose(drawn.mean(0), law.mean(), atol=0.15)
    np.testing.assert_allclose(np.cov(drawn.T), law.cov(), rtol=0.15, atol=0.06)


def test_samples_follow_the_mixture_along_any_line():
    data = PAIR.sample(0, 20_000)
    assert data.x.shape == (20_000, 2)
    for r in np.array([[1, 0], [0, 1], [1, -2]]):
        parts = stats.norm(PAIR.means @ r, np.sqrt(PAIR.covariances @ r @ r))
        assert (
            stats.kstest(parts.cdf((data.x @ r)[:, None]) @ PAIR.weights, "uniform").pvalue > 0.01
        )


def test_a_traced_sample_is_the_direct_one(x64):
    traced = jax.jit(lambda key: PAIR.sample(key, 100))(jax.random.key(3))
    np.testing.assert_allclose(traced.x, PAIR.sample(3, 100).x)


def test_a_sample_like_bins_has_a_row_for_each_unit(x64):
    x, counts = np.eye(3, 2), np.array([40.0, 50, 10])
    drawn = PAIR.sample_like(0, gaussians.points(x, counts))
    assert drawn.m == 100
    assert len(np.unique(drawn.x[drawn.counts > 0], axis=0)) == 100

    def like(counts, **size):
        return PAIR.sample_like(0, gaussians.points(x, counts, **size)).m

    assert jax.jit(lambda counts: like(counts, max_units=100))(counts) == 100
    with pytest.raises(ValueError, match="need max_units="):
        jax.jit(like)(counts)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((10, 3), "no aperture"), ((0,), "at least 1"), ((10**9,), "past the limit")],
)
def test_impossible_samples_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        PAIR.sample(0, *arguments)
