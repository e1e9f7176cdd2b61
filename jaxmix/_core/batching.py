"""Run a call over its batch: in chunks on every core or device, or inside the caller's trace."""

import math
import os
import queue
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxmix._core.compiling import Specs, executable, measure, member
from jaxmix._core.program import Call
from jaxmix._core.progress import progress_bar
from jaxmix._core.sizing import MEMORY_BUDGET, chunk_size, fitted_chunk, n_bytes
from jaxmix.numerics import devices

_THREADS_A_GPU = 4  # while one copies its chunk or waits on a loop, the others keep the card busy


def _specs(call: Call) -> Specs:
    pairs = zip(call.member_shapes, call.arrays, strict=True)
    return tuple(jax.ShapeDtypeStruct(shape, jnp.result_type(x)) for shape, x in pairs)


def _workers() -> list[Any]:
    """A device for each thread: every device, and on a CPU every core that we may use."""
    chosen = devices.in_use()
    if not devices.is_cpu():
        return chosen * _THREADS_A_GPU
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return [chosen[i % len(chosen)] for i in range(max(cores or 1, len(chosen)))]


def result_shapes(call: Call) -> Any:
    """The shapes and types of one member's result, found without running it."""
    return measure(call.program, _specs(call))[0]


def run_traced(call: Call, batch: int | None = None) -> Any:
    """Add the call to the caller's trace, holding at most `batch` members at once."""
    if not call.shape:
        return member(call.program, *call.arrays)
    size = math.prod(call.shape)
    flat = {
        i: jnp.broadcast_to(x, call.shape + own).reshape(size, *own)
        for i, (x, own) in enumerate(zip(call.arrays, call.member_shapes, strict=True))
        if call.program.batched[i]
    }

    def one(own: dict[int, Any]) -> Any:
        return member(call.program, *(own.get(i, x) for i, x in enumerate(call.arrays)))

    n_chunks = -(-size // (batch or size))
    if n_chunks == 1:
        result = jax.vmap(one)(flat)
    else:  # equal chunks, since `lax.map` would compile the remainder a second time
        positions = np.resize(np.arange(size), (n_chunks, -(-size // n_chunks)))
        chunks = jax.lax.map(jax.vmap(one), jax.tree.map(lambda x: x[positions], flat))
        result = jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2)[:size], chunks)
    return jax.tree.map(lambda x: x.reshape(call.shape + x.shape[1:]), result)


def default_batch(call: Call) -> int:
    """Members to hold at once on the device in use."""
    return chunk_size(measure(call.program, _specs(call))[1], devices.platform())


def _rows(array: Any, shape: tuple[int, ...], own: tuple[int, ...], span: slice, chunk: int) -> Any:
    """Members `span` of a batched array, padded with zeros: empty data, which solvers skip."""
    if array.shape == shape + own and len(shape) == 1:
        rows = array[span]
    else:
        index = np.unravel_index(np.arange(span.start, span.stop), shape)
        rows = np.broadcast_to(array, shape + own)[index]
    if chunk == 1:
        return rows[0]
    if len(rows) == chunk:
        return rows
    padded = np.zeros((chunk, *own), rows.dtype)
    padded[: len(rows)] = rows
    return padded


def _spans(size: int, chunk: int, n_workers: int) -> list[slice]:
    """Full chunks, except that the last round is shared evenly, so that no worker idles."""
    full = size // (chunk * n_workers) * chunk * n_workers
    least = chunk // (4 if full else 64)  # a short span costs nearly as much as a full one
    step = min(chunk, max(-(-(size - full) // n_workers), least, 1))
    starts = [*range(0, full, chunk), *range(full, size, step)]
    return [slice(start, stop) for start, stop in zip(starts, [*starts[1:], size], strict=False)]


def run_direct(call: Call, batch: int | None = None, progress: bool = False) -> Any:
    """Compute the call now, into NumPy arrays."""
    program, specs = call.program, _specs(call)
    if not call.shape:
        return jax.tree.map(
            np.array, executable(program, specs, 1, devices.in_use()[0])(*call.arrays)
        )

    size = math.prod(call.shape)
    shapes, tree = jax.tree.flatten(result_shapes(call))
    if (needed := size * sum(map(n_bytes, shapes))) > MEMORY_BUDGET:
        raise ValueError(
            f"{size:,} results would take {needed / 2**30:.1f} GiB, past the limit of "
            f"{MEMORY_BUDGET // 2**30} GiB. Ask for fewer, or pass a `statistic` that keeps less."
        )
    results = [np.empty((size, *spec.shape), spec.dtype) for spec in shapes]
    chunk = batch or fitted_chunk(default_batch(call), size)
    workers = _workers()
    spans = _spans(size, chunk, len(workers) if devices.is_cpu() else len(set(workers)))

    idle: queue.SimpleQueue[tuple[Callable[..., Any], list[Any]]] = queue.SimpleQueue()
    placed = {
        device: [
            np.asarray(x) if batched else jax.device_put(np.asarray(x), device)
            for x, batched in zip(call.arrays, program.batched, strict=True)
        ]
        for device in set(workers[: len(spans)])
    }
    for device in workers[: len(spans)]:
        idle.put((executable(program, specs, chunk, device), placed[device]))

    def work(span: slice) -> int:
        compiled, arrays = worker = idle.get()
        try:
            inputs = [
                _rows(x, call.shape, own, span, chunk) if batched else x
                for x, own, batched in zip(arrays, call.member_shapes, program.batched, strict=True)
            ]
            with jax.enable_x64(True):  # the setting belongs to the thread
                outputs = jax.tree.leaves(compiled(*inputs))
            for result, output in zip(results, outputs, strict=True):
                result[span] = np.asarray(output)[: span.stop - span.start] if chunk > 1 else output
        finally:
            idle.put(worker)
        return int(span.stop - span.start)

    # Leaving `pool.map` early, as Ctrl-C does, cancels the chunks that have not started.
    with progress_bar(size, progress) as advance, ThreadPoolExecutor(len(workers)) as pool:
        for done in pool.map(work, spans):
            advance(done)
    return jax.tree.unflatten(tree, [x.reshape(call.shape + x.shape[1:]) for x in results])
