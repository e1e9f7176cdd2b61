"""`python -m bench.gpu`: check every estimator and sampler on a GPU against the CPU, then time it.

It needs only JAX, Optax, NumPy and SciPy. With `--simulate` it needs no GPU either: the kernels are
laid out as for one, and only the check is run.
"""

import argparse
import contextlib
import os
import subprocess
import sys
from functools import partial
from unittest import mock

import jax
import numpy as np

import jaxmix as jm
from bench.dice_inputs import random_dice, roll
from bench.harness import Row, UnavailableError, timed
from jaxmix import coins, dice
from jaxmix._core import sizing
from jaxmix.numerics import devices

HOST_ONLY = {"dice.from_pairs", "dice.from_counts", "jm.study"}


@contextlib.contextmanager
def as_on_a_gpu():
    """Trace the kernels that a GPU gets, in chunks that a CPU can still hold."""
    with (
        mock.patch.object(devices, "platform", return_value="gpu"),
        mock.patch.object(sizing, "_ACCELERATOR_CHUNK", (2**24, 256)),
    ):
        yield


def assert_agree(ours, reference):
    """Fits agree to their solvers' tolerance, and all else nearly to rounding."""
    if isinstance(reference, jm.Fit):
        np.testing.assert_array_equal(ours.status, reference.status)
        np.testing.assert_allclose(ours.log_likelihood, reference.log_likelihood, 1e-8, 0.05)
        assert np.max(ours.mixture.distance(reference.mixture)) < 0.01
        return
    for a, b in zip(jax.tree.leaves(ours), jax.tree.leaves(reference), strict=True):
        np.testing.assert_allclose(a, b, rtol=2e-3, atol=1e-4)


def check(call, accelerator):
    """Compare on a batch where the function takes one."""
    inputs = call.make(3 if call.noun in ("tables", "mixtures") else call.small)
    with jax.default_device("cpu"):
        reference = call.function(*inputs)
    with accelerator():
        assert_agree(call.function(*inputs), reference)


def _card():
    if devices.is_cpu():
        raise UnavailableError("no GPU")
    return jax.devices()[0].device_kind


def _spikes(k):
    return coins.Mixture(np.full(k, 1 / k), (np.arange(k) + 0.5) / k)


def _nothing(_):
    return ()


def replicates(k, aperture, count, at_least):
    card, truth = _card(), _spikes(k)
    run = partial(jm.simulate, 0, truth, partial(coins.fit, k=k), _nothing, m=10**4)
    timing = timed(lambda: run(aperture=aperture, n_replicates=count))
    name = f"Simulated fits, k={k}, K={aperture}"
    yield Row(name, count / timing.wall, "a second", card, at_least, compile=timing.compile)


def npmle(count=2**18):
    card, data = _card(), _spikes(3).sample(0, np.full(count, 10**4), 10)
    timing = timed(lambda: coins.fit_distribution(data, method="npmle"))
    yield Row("NPMLE, K=10", count / timing.wall, "a second", card, 1e6, compile=timing.compile)


def many_rolls(n_faces=10**5, m=25 * 10**6):
    card, rng = _card(), np.random.default_rng(0)
    data = dice.rolls(roll(rng, random_dice(rng, n_faces, 2), m, 4)[0], n_faces)
    timing = timed(lambda: dice.fit(data, 2), 2)
    yield Row("Two dice from 10^8 rolls", timing.wall, "s", card, at_most=1, compile=timing.compile)


CASES = {
    "two": partial(replicates, 2, 3, 5 * 10**7, 1e8),
    "three": partial(replicates, 3, 10, 10**7, 1e7),
    "npmle": npmle,
    "dice": many_rolls,
}


def run_checks(names, simulate):
    from bench.calls import CALLS

    failed = []
    for name, call in CALLS.items():
        if name not in HOST_ONLY and name.startswith(names):
            try:
                check(call, as_on_a_gpu if simulate else contextlib.nullcontext)
                print(f"agrees   {name}", flush=True)
            except AssertionError as difference:
                failed.append(name)
                print(f"DIFFERS  {name}{difference}", flush=True)
    return failed


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.gpu", description=__doc__)
    parser.add_argument("names", nargs="*", help="check only the calls that begin so; time nothing")
    parser.add_argument("--simulate", action="store_true", help="check on the CPU alone")
    options = parser.parse_args()
    if devices.is_cpu() and not options.simulate:
        parser.error("JAX finds no GPU. Install the cuda extra, or pass --simulate.")
    failed = run_checks(tuple(options.names or [""]), options.simulate)
    if not (options.simulate or options.names):
        subprocess.run([sys.executable, "-m", "bench", "gpu", "interfaces"], check=True)
    sys.exit(f"These differ from the CPU: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    # The benchmarks run in processes of their own, which need the card's memory too.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    main()
