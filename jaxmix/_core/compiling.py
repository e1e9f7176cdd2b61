"""From a program to machine code, with the options that suit its size, and kept for reuse."""

import functools
import re
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import jax

from jaxmix._core.program import Program
from jaxmix._core.sizing import largest_array, n_bytes

Specs = tuple[jax.ShapeDtypeStruct, ...]

# XLA's own threads cost more than they save on a chunk, so each chunk gets one core instead.
_ONE_CORE = {
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    "xla_cpu_enable_concurrency_optimized_scheduler": False,
    "xla_cpu_prefer_vector_width": 512,
}
# On one small data set, compiling takes seconds and running a millisecond. JAX 0.10 still has an
# older code generator that is twice as quick, and leaving out optimisation doubles that.
_MODEST, _TINY = 2**20, 2**12  # bytes of input
_OLDER_GENERATOR = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}
_UNOPTIMIZED = {"xla_backend_optimization_level": 0}

# Each kernel takes about four memory maps, and Linux ends a process that has 65,530 of them.
MAX_KERNELS = 8000

# A batched LAPACK call waits for XLA's thread pool from inside it, so one on every core would hang.
_BATCHED_LAPACK = re.compile(r'"lapack_.*num_batch_dims="[1-9]')
_LAPACK_LOCK = threading.Lock()


class Executable(NamedTuple):
    run: Callable[..., Any]
    n_kernels: int


loaded: dict[Any, Executable] = {}
"""The programs in memory, from the one that was used longest ago."""
_LOADING = threading.RLock()


@functools.partial(jax.jit, static_argnums=0)
def member(program: Program, *arrays: Any) -> Any:
    """The program, traced once for all the batches and callers that use it."""
    return program(*arrays)


def _members(program: Program, *arrays: Any) -> Any:
    axes = [0 if batched else None for batched in program.batched]
    return jax.vmap(functools.partial(member, program), axes)(*arrays)


@functools.lru_cache(maxsize=512)
def measure(program: Program, specs: Specs) -> tuple[Any, int]:
    """The shapes of one member's result, and the bytes of the largest array that it needs."""
    traced = member.trace(program, *specs)
    own = [n_bytes(spec) for spec, batched in zip(specs, program.batched, strict=True) if batched]
    return traced.out_info, max([largest_array(traced.jaxpr.jaxpr), *own])


def _options(program: Program, specs: Specs, platform: str) -> dict[str, Any]:
    if platform != "cpu":
        return {}
    if any(program.batched):
        return _ONE_CORE
    given, largest = sum(map(n_bytes, specs)), measure(program, specs)[1]
    options = _OLDER_GENERATOR if given <= _MODEST and largest <= 16 * _MODEST else {}
    return options | _UNOPTIMIZED if given <= _TINY and largest <= 64 * _TINY else options


def _compile(program: Program, specs: Specs, chunk: int, device: Any) -> Executable:
    leading = [(chunk,) if batched and chunk > 1 else () for batched in program.batched]
    inputs = [
        jax.ShapeDtypeStruct(axes + spec.shape, spec.dtype)
        for axes, spec in zip(leading, specs, strict=True)
    ]
    function = functools.partial(_members if chunk > 1 else member, program)
    with jax.default_device(device):
        options = _options(program, specs, device.platform)
        compiled = jax.jit(function, compiler_options=options).lower(*inputs).compile()
    text = compiled.as_text() or ""

    def alone(*arrays: Any) -> Any:
        with _LAPACK_LOCK:
            return jax.block_until_ready(compiled(*arrays))

    return Executable(alone if _BATCHED_LAPACK.search(text) else compiled, text.count(" fusion("))


def executable(program: Program, specs: Specs, chunk: int, device: Any) -> Callable[..., Any]:
    """The program for `chunk` members at once; for one, without a batch axis."""
    key = program, specs, chunk, device
    with _LOADING:
        found = loaded[key] = loaded.pop(key) if key in loaded else _compile(*key)
        while sum(x.n_kernels + 1 for x in loaded.values()) > MAX_KERNELS + found.n_kernels + 1:
            del loaded[next(iter(loaded))]
    return found.run
