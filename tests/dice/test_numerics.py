import re

import jax
import numpy as np
import ot
import pytest
import scipy.sparse

from jaxmix.numerics import devices
from jaxmix.numerics.eigenvectors import arbitrary, power_iteration, top_eigenpairs
from jaxmix.numerics.sparse import Strips
from jaxmix.numerics.transport import transport_cost


@pytest.mark.parametrize("long_row", [0, 300])
def test_sparse_products_match_scipy_across_blocks(x64, long_row):
    rng = np.random.default_rng(0)
    rows = np.concatenate([np.repeat(np.arange(40_001), 3), np.full(long_row, 40_000)])
    matrix = scipy.sparse.csr_array(
        (rng.random(len(rows)), (rows, rng.integers(500, size=len(rows))))
    )
    strips = Strips.from_csr(matrix)
    assert (strips.rows is None) == (long_row == 0)
    x, y = rng.normal(size=(2, 500)), rng.normal(size=(2, 40_001))

    @jax.jit
    def products(arrays, x, y):
        own = Strips(*arrays, matrix.shape)
        return own.times(x), own.transpose_times(y), own.row_products(lambda e: e.values + 1)

    forward, backward, multiplied = products(strips[:3], x, y)
    np.testing.assert_allclose(forward, x @ matrix.T, atol=1e-10)
    np.testing.assert_allclose(backward, y @ matrix, atol=1e-10)
    np.testing.assert_allclose(np.log(multiplied), matrix.log1p().sum(1), atol=1e-10)


def test_an_accelerator_takes_a_large_matrix_in_one_block(x64, monkeypatch):
    def loops():
        shape = (3, 10**7)
        arrays = jax.ShapeDtypeStruct(shape, np.int32), jax.ShapeDtypeStruct(shape, np.uint8)
        sums = jax.make_jaxpr(lambda *x: Strips(*x, None, (10**7, 9)).row_sums(lambda e: e.values))
        return re.findall(r"length=(\d+)", str(sums(*arrays)))

    assert sorted(loops()) == ["3", "611"]
    monkeypatch.setattr(devices, "platform", lambda: "gpu")
    assert loops() == ["3"]


def symmetric(rng, *shape):
    matrix = rng.normal(size=(*shape, shape[-1]))
    return matrix + matrix.swapaxes(-1, -2)


@pytest.mark.parametrize(("n", "d"), [(60, 4), (5, 3), (2, 3)])
def test_top_eigenpairs_are_the_largest_algebraic_ones(x64, n, d):
    matrix = symmetric(np.random.default_rng(n), n) - np.eye(n)
    pairs = jax.jit(lambda a: top_eigenpairs(lambda x: x @ a, arbitrary(d, n), 1e-8, 500))(matrix)
    assert pairs.converged
    np.testing.assert_allclose(pairs.values[:n], np.linalg.eigvalsh(matrix)[::-1][:d], atol=1e-8)
    np.testing.assert_allclose(
        pairs.vectors @ matrix, pairs.values[:, None] * pairs.vectors, atol=1e-6
    )
    np.testing.assert_allclose(np.linalg.norm(pairs.vectors, axis=1), np.arange(d) < n, atol=1e-8)


def test_power_iteration_finds_each_buckets_largest_algebraic_eigenvalue(lowers_for_cuda):
    rng = np.random.default_rng(0)
    matrices = symmetric(rng, 40, 12) - rng.uniform(0, 6, (40, 1, 1)) * np.eye(12)[None]
    buckets = rng.permutation([3] * 6 + [7] * 3 + [0] * 2 + [20])
    values, vectors = power_iteration(matrices, buckets[None])
    for bucket in set(buckets):
        own = buckets == bucket
        exact, axes = np.linalg.eigh(matrices[:, own][:, :, own])
        np.testing.assert_allclose(values[:, own][:, 0], exact[:, -1], atol=1e-8)
        np.testing.assert_allclose(abs((vectors[:, own] * axes[..., -1]).sum(1)), 1, atol=1e-8)
    assert np.isnan(power_iteration(matrices[0], buckets, max_steps=2)[0]).all()
    lowers_for_cuda(lambda matrix: power_iteration(matrix, buckets), matrices)


@pytest.mark.parametrize(("k", "other"), [(1, 4), (7, 3), (50, 50)])
def test_transport_cost_matches_pot_with_ties_and_empty_components(x64, k, other):
    rng = np.random.default_rng(k)
    solve = jax.jit(transport_cost)
    for trial in range(12):
        a, b = (rng.random(n) * (rng.random(n) < 0.8) + np.eye(n)[0] for n in (k, other))
        cost = rng.random((k, other))
        if trial % 2:
            a, b, cost = np.ceil(a), np.ceil(b), cost.round(1)
        a, b = a / a.sum(), b / b.sum()
        assert solve(a, b, cost) == pytest.approx(ot.emd2(a, b, cost), abs=1e-12)
    assert np.isnan(solve(a * np.nan, b, cost))
