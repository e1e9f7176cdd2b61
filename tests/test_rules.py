"""The six rules that every call follows, tried on coins."""

import ast
import gc
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxmix as jm
from jaxmix import Status, coins
from jaxmix._core import compiling

TRUTH = coins.Mixture([0.4, 0.6], [0.4, 0.6])
TWO = partial(coins.fit, k=2)
COUNTS = np.random.default_rng(0).multinomial(200, TRUTH.expected(1, 5).counts, 300).astype(float)


def test_direct_calls_give_numpy_float64_and_leave_settings_alone():
    fit = TWO(coins.from_counts(jnp.asarray(COUNTS[0])))
    assert all(type(leaf) is np.ndarray for leaf in jax.tree.leaves(fit))
    assert fit.mixture.biases.dtype == np.float64
    assert jnp.zeros(1).dtype == np.float32


@pytest.mark.parametrize("transform", [jax.jit, jax.vmap])
def test_tracing_without_x64_names_the_fix(transform):
    data = coins.from_counts(COUNTS[0])
    with pytest.raises(RuntimeError, match='"jax_enable_x64", True'):
        transform(lambda _: TWO(data).log_likelihood)(jnp.zeros(2))


def test_batches_vmap_and_single_calls_agree(x64):
    counts = COUNTS.copy()
    direct = TWO(coins.from_counts(counts.reshape(3, 100, 6)))
    assert {Status.OK, Status.FEWER_COMPONENTS} == set(direct.status.ravel())
    for i in (0, 57, 99):
        assert TWO(coins.from_counts(counts[100 + i])).mixture.distance(direct[1, i].mixture) < 1e-5

    counts[0, 0], counts[1, 1], counts[2] = np.nan, -1, 0
    traced = jax.jit(jax.vmap(TWO))(coins.from_counts(COUNTS).replace(counts=counts))
    assert np.all(traced.status[:3] == Status.INVALID_DATA)
    assert np.isnan(traced.mixture.biases[:3]).all()
    np.testing.assert_allclose(
        traced.log_likelihood[3:], direct.log_likelihood.ravel()[3:], atol=1e-6
    )
    with pytest.raises(ValueError, match=r"counts must be finite.*row 0 of batch member 0"):
        TWO(coins.from_counts(COUNTS).replace(counts=counts))


def test_similar_calls_compile_nothing(compilations):
    def work(seed, m, count, aperture):
        TWO(coins.from_counts(np.arange(aperture + 1.0)))
        TWO(coins.from_counts(COUNTS[:count]))
        jm.simulate(seed, TRUTH, partial(coins.fit, k=2), m=m, aperture=5, n_replicates=count)

    work(0, 100, 10, 5)
    compilations.clear()
    work(1, 10**9, 20_000, 9)
    assert compilations == []


def test_several_devices_give_the_same_replicates():
    script = (
        "import jax, jaxmix as jm; assert len(jax.devices()) == 3\n"
        "truth = jm.coins.Mixture([.4, .6], [.4, .6])\n"
        "run = jm.simulate(0, truth, lambda _: truth, m=99, aperture=5, n_replicates=50, batch=4)\n"
        "print(*run.log_likelihood)"
    )
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "3", "JAX_PLATFORMS": "cpu"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment)
    here = jm.simulate(0, TRUTH, lambda _: TRUTH, m=99, aperture=5, n_replicates=50)
    np.testing.assert_allclose(np.array(printed.split(), float), here.log_likelihood, 1e-12)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_old_programs_are_unloaded_and_return_their_memory_maps(monkeypatch):
    def n_maps():
        gc.collect()
        return len(Path("/proc/self/maps").read_text().splitlines())

    monkeypatch.setattr(compiling, "loaded", {})
    data = coins.from_counts(np.ones(40))
    coins.moments(data, 1)
    coins.moments(data, 9)
    held = n_maps()
    monkeypatch.setattr(compiling, "MAX_KERNELS", 0)
    assert coins.moments(data, 1)[1] == pytest.approx(0.5)
    assert len(compiling.loaded) == 1
    assert n_maps() < held


@pytest.mark.parametrize(
    ("column", "cause"),
    [
        (np.ma.masked_equal([1, 2], 2), "row 1 has nan"),
        (np.array(["2020-01-01"], "M8[D]"), "it holds datetime64"),
        ([1 + 1j], "it holds complex"),
    ],
)
def test_what_is_not_a_real_number_is_refused(column, cause):
    with pytest.raises(ValueError, match=f"heads must .*{cause}"):
        coins.histogram(column, 5)


def test_editors_see_every_lazy_export():
    stub = ast.parse(Path(jm.__file__).with_suffix(".pyi").read_text())
    homes = {node.names[0].name: node.module for node in stub.body}
    assert homes == dict.fromkeys(jm._PACKAGES) | jm._HOMES
