"""`python -m bench.gpu`: time a GPU beside the CPU, and check every estimator and sampler on it.

It needs only JAX, Optax, NumPy and SciPy. With `--simulate` it needs no GPU either: the kernels are
laid out as for one, and only the checks are run. Each case has a process of its own, so that they
compile side by side and one that crashes stops no other.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from unittest import mock

import jax
import numpy as np

import jaxmix as jm
from bench.calls import CALLS
from bench.gpu_jobs import JOBS
from bench.harness import duration, timed
from jaxmix._core import sizing
from jaxmix.numerics import devices

_READY = "ready"
_PATIENCE = 200  # seconds for one process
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


def check_all(names, simulate):
    """In a process of its own: print a line for each call."""
    for name in names:
        try:
            check(CALLS[name], as_on_a_gpu if simulate else contextlib.nullcontext)
            print(f"agrees   {name}", flush=True)
        except Exception as error:
            print(f"DIFFERS  {name}: {' '.join(str(error).split())[:400]}", flush=True)


def time_job(name):
    """In a process of its own: compile, wait for the machine to be idle, and print a row."""
    job = JOBS[name]
    on_card, on_cpu = job.prepare(job.size), jax.default_device("cpu")(job.prepare(job.cpu_size))
    first = timed(on_card, 1, warm_up=False).wall
    on_cpu()
    print(_READY, flush=True)
    sys.stdin.readline()
    card, cpu = (timed(call, 2, warm_up=False).wall for call in (on_card, on_cpu))
    rate, cpu_rate = job.size / card, job.cpu_size / cpu
    missed = " **missed**" if rate < (job.at_least or 0) else ""
    cells = [
        f"{name}, {job.size:,} {job.noun}",
        f"{rate:.3g}",
        f"≥ {job.at_least:g}{missed}" if job.at_least else "",
        f"{rate / cpu_rate:.3g}",
        duration(first),
    ]
    print("|", " | ".join(cells), "|", flush=True)


def _started(call):
    """A process that makes this call of ours, and is ended if it takes too long."""
    script = (
        f"import faulthandler; faulthandler.dump_traceback_later({_PATIENCE}, exit=True)\n"
        f"from bench import gpu; gpu.{call}"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-c", script], text=True, **pipes)


def run_jobs(names):
    """Returns the jobs that crashed."""
    print("| Job | A second | Target | Times the CPU | First call |\n" + "| --- " * 5 + "|")
    processes = {name: _started(f"time_job({name!r})") for name in names}
    for process in processes.values():
        process.stdout.readline()
    for name, process in processes.items():
        print(process.communicate("\n")[0].strip() or f"| {name} | crashed |", flush=True)
    return [name for name, process in processes.items() if process.returncode]


def _checked(names, simulate):
    with _started(f"check_all({names!r}, {simulate})") as process:
        lines = [print(line, end="", flush=True) or line for line in process.stdout]
    return [name for name in names if f"agrees   {name}\n" not in lines]


def run_checks(names, simulate):
    """Returns the calls that differ or crashed."""
    n_processes = os.cpu_count() or 1
    shares = [names[i :: 2 * n_processes] for i in range(min(2 * n_processes, len(names)))]
    with ThreadPoolExecutor(n_processes) as pool:
        return [
            x for failed in pool.map(partial(_checked, simulate=simulate), shares) for x in failed
        ]


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.gpu", description=__doc__)
    parser.add_argument("names", nargs="*", help="only the jobs and calls that begin so")
    parser.add_argument("--simulate", action="store_true", help="check on the CPU alone")
    options = parser.parse_args()
    if devices.is_cpu() and not options.simulate:
        parser.error("JAX finds no GPU. Install the cuda extra, or pass --simulate.")
    print(f"{jax.devices()[0].device_kind}, {os.cpu_count()} CPU cores, JAX {jax.__version__}")
    prefixes, start, failed = tuple(options.names or [""]), time.perf_counter(), []
    if not options.simulate:
        failed += run_jobs([name for name in JOBS if name.startswith(prefixes)])
    names = [name for name in CALLS if name.startswith(prefixes) and name not in HOST_ONLY]
    failed += run_checks(names, options.simulate)
    print(f"That took {time.perf_counter() - start:.0f} s.")
    sys.exit(f"These crashed or differ from the CPU: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # leave the card to the cases
    main()
