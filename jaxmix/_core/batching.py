"""Run a call over its batch: in chunks on every core or device, or inside the caller's trace."""

import functools
import math
import os
import queue
import re
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxmix._core.program import Call, Program
from jaxmix._core.progress import progress_bar
from jaxmix._core.sizing import MEMORY_BUDGET, chunk_size, largest_array, n_bytes

Specs = tuple[jax.ShapeDtypeStruct, ...]

# XLA's own threads cost more than they save on a chunk, so each chunk gets one core instead.
_ONE_CORE = {
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    "xla_cpu_enable_concurrency_optimized_scheduler": False,
    "xla_cpu_prefer_vector_width": 512,
}

# A batched LAPACK call waits for XLA's thread pool from inside it, so one on every core would hang.
_BATCHED_LAPACK = re.compile(r'@lapack_.*num_batch_dims = "[1-9]')
_LAPACK_LOCK = threading.Lock()


@functools.partial(jax.jit, static_argnums=0)
def _member(program: Program, *arrays: Any) -> Any:
    return program(*arrays)


def _members(program: Program, *arrays: Any) -> Any:
    axes = [0 if batched else None for batched in program.batched]
    return jax.vmap(functools.partial(_member, program), axes)(*arrays)


@functools.lru_cache(maxsize=512)
def _measure(program: Program, specs: Specs) -> tuple[Any, int]:
    """The shapes of one member's result, and the bytes of the largest array that it needs."""
    traced = _member.trace(program, *specs)
    own = [n_bytes(spec) for spec, batched in zip(specs, program.batched, strict=True) if batched]
    return traced.out_info, max([largest_array(traced.jaxpr.jaxpr), *own])


@functools.lru_cache(maxsize=512)
def _compile(program: Program, specs: Specs, chunk: int, device: Any) -> Callable[..., Any]:
    leading = [(chunk,) if batched and chunk > 1 else () for batched in program.batched]
    inputs = [
        jax.ShapeDtypeStruct(axes + spec.shape, spec.dtype)
        for axes, spec in zip(leading, specs, strict=True)
    ]
    function = functools.partial(_members if chunk > 1 else _member, program)
    options: Any = _ONE_CORE if device.platform == "cpu" and any(program.batched) else None
    with jax.default_device(device):
        lowered = jax.jit(function, compiler_options=options).lower(*inputs)
        compiled = lowered.compile()
    if not (options and _BATCHED_LAPACK.search(lowered.as_text())):
        return compiled

    def alone(*arrays: Any) -> Any:
        with _LAPACK_LOCK:
            return jax.block_until_ready(compiled(*arrays))

    return alone


def _specs(call: Call) -> Specs:
    pairs = zip(call.member_shapes, call.arrays, strict=True)
    return tuple(jax.ShapeDtypeStruct(shape, jnp.result_type(x)) for shape, x in pairs)


def _devices() -> list[Any]:
    chosen = jax.config.jax_default_device  # type: ignore[attr-defined]
    if chosen is None or isinstance(chosen, str):
        return list(jax.local_devices(backend=chosen))
    return [chosen]


def _workers() -> list[Any]:
    """A device for each thread: every device, and on a CPU every core that we may use."""
    devices = _devices()
    if devices[0].platform != "cpu":
        return devices
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return [devices[i % len(devices)] for i in range(max(cores or 1, len(devices)))]


def result_shapes(call: Call) -> Any:
    """The shapes and types of one member's result, found without running it."""
    return _measure(call.program, _specs(call))[0]


def run_traced(call: Call, batch: int | None = None) -> Any:
    """Add the call to the caller's trace, holding at most `batch` members at once."""
    if not call.shape:
        return _member(call.program, *call.arrays)
    size = math.prod(call.shape)
    flat = {
        i: jnp.broadcast_to(x, call.shape + own).reshape(size, *own)
        for i, (x, own) in enumerate(zip(call.arrays, call.member_shapes, strict=True))
        if call.program.batched[i]
    }

    def member(own: dict[int, Any]) -> Any:
        return _member(call.program, *(own.get(i, x) for i, x in enumerate(call.arrays)))

    n_chunks = -(-size // (batch or size))
    if n_chunks == 1:
        result = jax.vmap(member)(flat)
    else:  # equal chunks, since `lax.map` would compile the remainder a second time
        positions = np.resize(np.arange(size), (n_chunks, -(-size // n_chunks)))
        chunks = jax.lax.map(jax.vmap(member), jax.tree.map(lambda x: x[positions], flat))
        result = jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2)[:size], chunks)
    return jax.tree.map(lambda x: x.reshape(call.shape + x.shape[1:]), result)


def default_batch(call: Call) -> int:
    """Members to hold at once on the device in use."""
    return chunk_size(_measure(call.program, _specs(call))[1], _devices()[0].platform)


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
    step = min(chunk, max(-(-(size - full) // n_workers), chunk // 4, 1))
    starts = [*range(0, full, chunk), *range(full, size, step)]
    return [slice(start, stop) for start, stop in zip(starts, [*starts[1:], size], strict=False)]


def run_direct(call: Call, batch: int | None = None, progress: bool = False) -> Any:
    """Compute the call now, into NumPy arrays."""
    program, specs = call.program, _specs(call)
    if not call.shape:
        return jax.tree.map(np.array, _compile(program, specs, 1, _devices()[0])(*call.arrays))

    size = math.prod(call.shape)
    shapes, tree = jax.tree.flatten(result_shapes(call))
    if (needed := size * sum(map(n_bytes, shapes))) > MEMORY_BUDGET:
        raise ValueError(
            f"{size:,} results would take {needed / 2**30:.1f} GiB, past the limit of "
            f"{MEMORY_BUDGET // 2**30} GiB. Ask for fewer, or pass a `statistic` that keeps less."
        )
    results = [np.empty((size, *spec.shape), spec.dtype) for spec in shapes]
    chunk = batch or default_batch(call)
    workers = _workers()
    spans = _spans(size, chunk, len(workers))

    idle: queue.SimpleQueue[tuple[Callable[..., Any], list[Any]]] = queue.SimpleQueue()
    placed = {
        device: [
            np.asarray(x) if batched else jax.device_put(np.asarray(x), device)
            for x, batched in zip(call.arrays, program.batched, strict=True)
        ]
        for device in set(workers[: len(spans)])
    }
    for device in workers[: len(spans)]:
        idle.put((_compile(program, specs, chunk, device), placed[device]))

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
