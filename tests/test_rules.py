"""The six rules that every call follows, tried on coins."""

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
from jaxmix import Status, coins, numerics
from jaxmix._core import compiling
from jaxmix._core.sizing import chunk_size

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


def test_an_accelerator_gets_far_larger_chunks():
    assert chunk_size(100, "gpu") >= 100 * chunk_size(100, "cpu")
    assert chunk_size(2**24, "gpu") * 2**24 <= 2**30
    assert chunk_size(2**40, "gpu") == chunk_size(2**30, "cpu") == 1


KERNELS = {
    "mle": TWO,
    "moments": partial(TWO, method="moments"),
    "program (P)": partial(TWO, method="moments", moment_error=1e-3),
    "adaptive": coins.fit_distribution,
    "least squares": partial(coins.fit_distribution, method="least_squares"),
    "bounds": lambda data: coins.bounds(data, lambda bias: bias, (1, 5)),
    "data": lambda data: (
        coins.histogram(data.counts, data.counts),
        coins.moments(data, 3),
        coins.aperture_test(data),
    ),
    "samplers": lambda data: (
        data.resample(0),
        TRUTH.sample_like(0, data),
        TRUTH.sample(0, 9, 10**5),
    ),
    "posteriors": lambda data: (
        TRUTH.posterior(data),
        TRUTH.posterior_quantile(data.counts, 200, 0.5),
    ),
    "blocks": lambda data: numerics.simplex_least_squares(
        numerics.vandermonde(data.counts, 4), numerics.hankel(data.counts)[0]
    ),
    "bootstrap": lambda data: jm.bootstrap(0, data, TWO, n_resamples=9),
    "simulate": lambda data: jm.simulate(0, TRUTH, TWO, m=data.m, aperture=5, n_replicates=9),
}


@pytest.mark.parametrize("name", KERNELS)
def test_kernels_lower_for_cuda(name, lowers_for_cuda):
    lowers_for_cuda(KERNELS[name], coins.from_counts(COUNTS[:4]))


@pytest.mark.parametrize(
    "unfit", [jnp.linalg.eigvals, lambda x: jax.pure_callback(abs, x, x, vmap_method="sequential")]
)
def test_the_cuda_check_can_fail(unfit, lowers_for_cuda):
    with pytest.raises((AssertionError, ValueError, NotImplementedError)):
        lowers_for_cuda(unfit, np.ones((2, 3, 3)))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_program_that_leaves_the_cache_returns_its_memory_maps():
    def n_maps():
        gc.collect()
        return len(Path("/proc/self/maps").read_text().splitlines())

    cache = compiling.executable.cache
    known = set(cache)
    coins.moments(coins.from_counts(np.ones(40)), 9)
    (key,) = set(cache) - known
    held, size = n_maps(), cache.currsize
    n_kernels = cache.pop(key).n_kernels
    assert cache.currsize < size - n_kernels
    assert held - n_maps() >= n_kernels > 0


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
