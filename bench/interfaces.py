"""Every public function: its first call, small and large inputs, and the caller's `jit(vmap)`."""

import time
from functools import partial

import jax
import numpy as np

from bench.calls import CALLS, COINS, THREE, tables
from bench.harness import Row, UnavailableError, duration, timed
from jaxmix import coins


def _timed(function, *inputs):
    return timed(lambda: jax.block_until_ready(function(*inputs)), 2)


def _under_vmap(call):
    """The wall time of the large input in the caller's own trace: a batch, or a batch of one."""
    inputs = call.make(call.large)
    if call.noun not in ("tables", "mixtures"):
        inputs = jax.tree.map(lambda x: x[None], inputs)
    with jax.enable_x64(True):
        return _timed(jax.jit(jax.vmap(call.function)), *jax.device_put(inputs)).wall


def one(name):
    call = CALLS[name]
    try:
        small, large, tenfold = (
            _timed(call.function, *call.make(size))
            for size in (call.small, call.large, 10 * call.large)
        )
    except ImportError as missing:
        raise UnavailableError(str(missing)) from None
    detail = [
        f"{duration(small.wall)} for {call.small:,}",
        f"{tenfold.wall / large.wall:.1f} times as long for ten times as many",
    ]
    if call.traceable:
        detail.append(f"{duration(_under_vmap(call))} under `jit(vmap)`")
    name = f"`{name}`, {call.large:,} {call.noun}"
    yield Row(name, 1000 * large.wall, "ms", "; ".join(detail), compile=small.compile)


def own_trace(count=100_000):
    (data,) = tables(count)
    direct = _timed(THREE, data)
    with jax.enable_x64(True):
        traced = _timed(jax.jit(jax.vmap(THREE)), jax.device_put(data))
    detail = f"{duration(traced.wall)} against {duration(direct.wall)} of wall time"
    name = f"The caller's `jit(vmap(coins.fit))` on {count:,} tables"
    yield Row(name, traced.wall / direct.wall, "times the direct call", detail, at_most=3)


def compilations(count=100):
    seen = []
    jax.monitoring.register_event_duration_secs_listener(lambda event, *_, **__: seen.append(event))
    rng = np.random.default_rng(0)
    for _ in range(count):
        m, most = (int(np.exp(rng.uniform(*np.log(ends)))) for ends in [(30, 10**6), (5, 200)])
        tossed = rng.integers(5, most + 1, m) if rng.random() < 0.5 else most
        THREE(coins.histogram(rng.binomial(tossed, rng.choice(COINS.biases, m)), tossed))
    found = sum(event.endswith("backend_compile_duration") for event in seen)
    detail = "m from 30 to 10^6; equal or unequal apertures up to 200"
    yield Row(f"Fitting {count} different data sets", found, "compilations", detail, at_most=10)


def compile_growth():
    def first_call(k, aperture, batch):
        data = coins.Mixture(np.full(k, 1 / k), (np.arange(k) + 0.5) / k).expected(10**4, aperture)
        data = data.replace(counts=np.broadcast_to(data.counts, (*batch, aperture + 1)))
        start = time.perf_counter()
        coins.fit(data, k)
        return time.perf_counter() - start

    first_call(1, 1, ())
    for batch, kind in [((), "one data set"), ((2,), "a batch")]:
        base = first_call(3, 10, batch)
        for k, aperture in [(10, 19), (3, 1000)]:
            seconds = first_call(k, aperture, batch)
            name = f"First fit of {kind}, k={k}, K={aperture:,}"
            detail = f"{duration(seconds)} against {duration(base)}"
            yield Row(name, seconds / base, "times k=3, K=10", detail, at_most=5)


CASES = {
    "own-trace": own_trace,
    "compilations": compilations,
    "compile-growth": compile_growth,
} | {name.replace(": ", ".").replace(", ", "-"): partial(one, name) for name in CALLS}
