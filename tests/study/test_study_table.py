"""A study's table against NumPy, and how it treats the levels of a design."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import jaxmix as jm
from jaxmix import coins
from jaxmix._inference.study.summaries import MAX_BINS, QUANTILES, Summary, Total


def noise(key, scale=1.0, shift=0):
    x = scale * jax.random.normal(key) + shift
    return {"x": x, "root": jnp.sqrt(x)}


def total(*parts):
    column = Total()
    for part in parts:
        column.add(Summary.of(part))
    assert len(column.bins.counts) <= MAX_BINS
    return column.statistics(sum(map(len, parts)))


def test_the_table_summarises_the_rows():
    design = {"scale": [1, 2.0], "shift": [0, 1]}
    table = jm.study(0, design, noise, n_replicates=1000, chunk=300, keep_replicates=True)
    assert table.select("scale", "shift").rows() == [(1, 0), (1, 1), (2, 0), (2, 1)]
    for row in table.to_dicts():
        assert [x["replicate"] for x in row["replicates"]] == list(range(1000))
        roots = np.array([x["root"] for x in row["replicates"]])
        good = roots[np.isfinite(roots)]
        assert 0 < row["root_failures"] == 1000 - len(good)
        assert row["root_mean"] == pytest.approx(good.mean())
        assert row["root_std"] == pytest.approx(good.std(ddof=1))
        assert row["root_mcse"] == pytest.approx(good.std(ddof=1) / len(good) ** 0.5)
        assert row["root_q95"] == pytest.approx(np.quantile(good, 0.95))
    means = table.to_pandas()["x_mean"]
    np.testing.assert_allclose(means, means[0] * np.array([1, 1, 2, 2]) + [0, 1, 0, 1])


def test_replicates_are_those_of_simulate():
    truth = coins.Mixture([1.0], [0.3])

    def pooled(data):
        return coins.Mixture([1.0], (data.counts @ data.heads / data.m)[None])

    def run(key, m):
        return {"error": pooled(truth.sample(key, m, 1)).distance(truth)}

    table = jm.study(5, {"m": [1000]}, run, n_replicates=500, traced=["m"])
    errors = jm.simulate(5, truth, pooled, m=1000, aperture=1, n_replicates=500).errors
    assert table["error_mean"][0] == pytest.approx(errors.mean(), rel=1e-12)


@pytest.mark.parametrize(
    "draw",
    [
        lambda x: x,
        lambda x: 1e9 + x / 100,
        lambda x: 1e300 * x,
        lambda x: np.maximum(x, 0.1),
        lambda x: np.append(0.5 + 1e-6 * x, [-1e-9, 1e-3]),
    ],
)
def test_quantiles_of_many_values(draw):
    values = draw(np.random.default_rng(0).normal(size=200_000))
    found = total(*np.array_split(values, 7))
    for name, level in QUANTILES.items():
        low, high = np.quantile(values, [level - 0.0005, level + 0.0005])
        blur = 1e-3 * found["std"] if low == high else 0  # a tie shares its bin with its neighbours
        assert low - blur <= found[name] <= high + blur
    assert found["std"] == pytest.approx((values / values.max()).std() * values.max(), rel=1e-4)
    assert found == total(*np.array_split(values, 7)[::-1])
    assert found["median"] == total(values)["median"]


@given(st.lists(st.floats(-1e100, 1e100), min_size=2), st.integers(0, 5))
def test_few_values_are_exact(values, cut):
    found = total(*np.split(np.array(values), [cut]))
    slack = 1e-12 * max(map(abs, values)) + 1e-300
    assert found["q25"] == pytest.approx(np.quantile(values, 0.25), abs=slack)
    assert found["mean"] == pytest.approx(np.mean(values), abs=slack)
    assert (found["min"], found["max"]) == (min(values), max(values))


def test_floats_and_traced_names_share_a_compilation(compilations):
    def run(key, a, b):
        return {"y": a * b + 17}

    table = jm.study(0, {"a": [1.5, 2.5], "b": [1, 2]}, run, n_replicates=3, traced=["b"])
    assert table["y_mean"].to_list() == [18.5, 20, 19.5, 22]
    assert 1 <= len(compilations) <= 3  # the program, and making a key
    compilations.clear()
    jm.study(1, {"a": [0.5], "b": [7]}, lambda *x, **y: run(*x, **y), n_replicates=9, traced=["b"])
    assert not compilations


def test_a_changed_closure_is_traced_again():
    constants = np.zeros(3)

    def run(key):
        return {"y": jnp.sum(constants)}

    assert jm.study(0, {}, run, n_replicates=2)["y_mean"][0] == 0
    constants = np.ones(3)
    assert jm.study(0, {}, run, n_replicates=2)["y_mean"][0] == 3


def test_levels_are_named_and_results_flattened():
    def run(key, f, size):
        return {"y": f(jnp.arange(size) + 0.26), "size": {"of": size}}

    design = {"f": [jnp.floor, partial(jnp.round, decimals=1)], "size": {"one": 1, "two": 2}}
    table = jm.study(0, design, run, n_replicates=1)
    assert table["f"].to_list() == ["floor"] * 2 + ["round(decimals=1)"] * 2
    assert table["size"].to_list() == ["one", "two"] * 2
    assert table["y_1_mean"].to_list() == [None, 1, None, pytest.approx(1.3)]
    assert table["size_of_max"].to_list() == [1, 2, 1, 2]


def test_host_code_sees_the_same_keys_and_may_fail():
    def on_host(key, scale):
        x = scale * float(jax.random.normal(key))
        if x < 0:
            raise ValueError("negative")
        return {"root": x**0.5}

    host = jm.study(0, {"scale": [2.0]}, on_host, n_replicates=50, vectorized=False)
    traced = jm.study(0, {"scale": [2.0]}, noise, n_replicates=50)
    assert_frame_equal(host, traced.select(host.columns))
    with pytest.raises(ZeroDivisionError):
        jm.study(0, {}, lambda key: {"x": 1 / 0}, n_replicates=5, vectorized=False)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"design": {"scale": 1.0}}, "must be a list"),
        ({"design": {"scale": []}}, "no levels"),
        ({"design": {"scale": [lambda: 0, lambda: 1]}}, "name them"),
        ({"design": {"replicate": [1]}}, "cannot be called"),
        ({"design": {"scale": range(10**12)}}, "past the limit"),
        ({"design": {"scale": ["big"]}, "traced": ["scale"]}, "cannot be traced"),
        ({"traced": ["size"]}, "'size'"),
        ({"run": lambda key: 1.0}, "must return a dict"),
        ({"run": lambda key: {"x": "text"}}, "real numbers"),
        ({"run": lambda key: {"x": jnp.zeros(5000)}}, "past the limit"),
        ({"n_replicates": 10**9, "keep_replicates": True, "out": None}, "without out="),
        ({"n_replicates": 0}, "n_replicates"),
        ({"executor": "cluster"}, "get_executor"),
        ({"vectorized": False}, "version="),
    ],
)
def test_bad_arguments_make_no_folder(options, cause, tmp_path):
    arguments = {"design": {}, "run": noise, "n_replicates": 5, "out": tmp_path / "out"} | options
    with pytest.raises(ValueError, match=cause):
        jm.study(0, **arguments)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("chunk", [1, 40])
def test_a_short_array_fails_in_the_columns_that_it_lacks(chunk):
    def run(key):
        return {"x": np.array([0.2, 0.8] if jax.random.bernoulli(key) else [0.2])}

    row = jm.study(2, {}, run, n_replicates=40, chunk=chunk, vectorized=False).row(0, named=True)
    assert (row["x_0_mean"], row["x_1_mean"]) == pytest.approx((0.2, 0.8))
    assert row["x_0_failures"] == 0 < row["x_1_failures"] < 40
