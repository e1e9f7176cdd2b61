"""What a GPU would run, checked without one."""

import subprocess
import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxmix as jm
from bench import gpu
from bench.calls import CALLS
from jaxmix import coins, numerics
from jaxmix._core import batching
from jaxmix._core.program import split
from jaxmix._core.sizing import chunk_size, fitted_chunk
from jaxmix.numerics import devices
from jaxmix.numerics.lane_algebra import lanes_for
from jaxmix.numerics.lanes import until_done

TRUTH = coins.Mixture([0.4, 0.6], [0.4, 0.6])
TWO = partial(coins.fit, k=2)
COUNTS = np.random.default_rng(0).multinomial(200, TRUTH.expected(1, 5).counts, 4).astype(float)


def test_an_accelerator_gets_far_larger_chunks():
    assert chunk_size(100, "gpu") >= 100 * chunk_size(100, "cpu")
    assert chunk_size(2**24, "gpu") * 2**24 <= 2**30
    assert chunk_size(2**40, "gpu") == chunk_size(2**30, "cpu") == 1


def test_a_gpu_takes_a_whole_chunk_of_fits_at_once(x64, monkeypatch):
    monkeypatch.setattr(devices, "platform", lambda: "gpu")
    data = coins.from_counts(COUNTS).padded(batched=True)
    chunk = batching.default_batch(split(TWO, {"data": data}))
    assert 2**17 <= chunk <= devices.block_size(lanes_for(data.n_rows))


def test_the_gpu_layout_gives_the_cpu_answers():
    """The one tile is nearly all padding, which must not keep the few climbs from ending."""
    data = coins.from_counts(COUNTS)
    with gpu.as_on_a_gpu():
        fits = TWO(data)
    for i in range(len(COUNTS)):
        gpu.assert_agree(fits[i], TWO(data[i]))
    gpu.check(CALLS["coins: resample"], gpu.as_on_a_gpu)
    with pytest.raises(AssertionError):
        gpu.assert_agree(TRUTH, coins.Mixture([0.4, 0.6], [0.4, 0.61]))


def test_stragglers_move_to_a_narrow_tile_and_no_lane_advances_twice(x64, monkeypatch):
    monkeypatch.setattr(devices, "platform", lambda: "gpu")
    needed, widths = np.random.default_rng(0).geometric(0.3, 5000) - 1, set()

    def advance(steps, _):
        widths.add(len(steps))
        return steps + 1

    steps = until_done(advance, lambda x: x < needed, jnp.zeros(1, int), jnp.array(needed), width=1)
    np.testing.assert_array_equal(steps, needed)
    assert widths == {5000, 256}


def test_a_small_batch_gets_a_small_chunk_on_a_gpu(monkeypatch):
    monkeypatch.setattr(devices, "platform", lambda: "gpu")
    assert [fitted_chunk(2**19, size) for size in (3, 9999, 10**7)] == [1024, 16384, 2**19]


def test_the_gpu_check_needs_only_the_core_dependencies():
    script = (
        "import sys, jax, optax, scipy.stats\n"
        "tops = lambda: {name.partition('.')[0] for name in sys.modules}\n"
        "before = tops() | sys.stdlib_module_names\n"
        "import bench.__main__, bench.gpu, bench.interfaces, jaxmix\n"
        "jaxmix.bootstrap, jaxmix.simulate, jaxmix.select_k, jaxmix.sample_complexity\n"
        "print(*sorted(name for name in tops() - before if name[0] != '_'))"
    )
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"bench", b"jaxmix"]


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
    lowers_for_cuda(KERNELS[name], coins.from_counts(COUNTS))


@pytest.mark.parametrize(
    "unfit", [jnp.linalg.eigvals, lambda x: jax.pure_callback(abs, x, x, vmap_method="sequential")]
)
def test_the_cuda_check_can_fail(unfit, lowers_for_cuda):
    with pytest.raises((AssertionError, ValueError, NotImplementedError)):
        lowers_for_cuda(unfit, np.ones((2, 3, 3)))
