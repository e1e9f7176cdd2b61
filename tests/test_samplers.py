"""The samplers' distributions, and their dependence on the key alone."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from jaxmix.numerics.binomial import binomial, substream
from jaxmix.numerics.multinomial import multinomial

pytestmark = pytest.mark.usefixtures("x64")


@jax.jit
def draws(n, p):
    return binomial(substream(jnp.uint64(7), jnp.arange(400_000)), n, p)


@pytest.mark.parametrize(
    ("n", "p"),
    [
        (1, 0.5),
        (19, 0.5),
        (20, 0.5),
        (35, 0.3),
        (100, 0.97),
        (1e4, 0.0011),
        (1e4, 0.4),
        (1e12, 3e-12),
        (1e12, 0.3),
        (9e15, 0.5),
    ],
)
def test_binomial_distribution(n, p):
    found = np.asarray(draws(float(n), p))
    exact = stats.binom(int(n), p) if n * p < 1e10 else stats.norm(n * p, np.sqrt(n * p * (1 - p)))
    edges = np.unique(exact.ppf(stats.norm.cdf(np.linspace(-3.7, 3.7, 60))))
    edges = edges[edges < n]
    expected = np.diff(exact.cdf(edges), prepend=0, append=1) * len(found)
    assert stats.chisquare(np.bincount(np.searchsorted(edges, found)), expected).pvalue > 1e-3
    assert abs(np.corrcoef(found[1:], found[:-1])[0, 1]) < 0.006


@pytest.mark.parametrize(
    ("n", "p", "only"), [(5, 0.0, 0), (5, -0.0, 0), (5, 1.0, 5), (0, 0.3, 0), (5, np.nan, np.nan)]
)
def test_binomial_edges(n, p, only):
    np.testing.assert_array_equal(draws(float(n), p), only)


@pytest.mark.parametrize("n_rows", [5, 150])
def test_multinomial_has_the_right_means_and_pearson_statistic(n_rows):
    chances = np.random.default_rng(0).dirichlet(np.full(n_rows, 5.0))
    keys = jax.random.split(jax.random.key(0), 5000)
    counts = np.asarray(jax.jit(jax.vmap(lambda key: multinomial(key, 4000, chances)))(keys))
    assert np.all(counts.sum(1) == 4000)
    assert stats.chisquare(counts.sum(0), counts.sum() * chances).pvalue > 1e-3
    pearson = ((counts - 4000 * chances) ** 2 / (4000 * chances)).sum(1)
    assert stats.kstest(pearson, stats.chi2(n_rows - 1).cdf).pvalue > 1e-3
    alone = jax.jit(multinomial)(keys[77], 4000, np.pad(chances, (0, 100)))
    np.testing.assert_array_equal(alone, np.pad(counts[77], (0, 100)))
