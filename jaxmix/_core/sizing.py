"""How large to make things: padded rows, and the chunks that a batch is cut into."""

import math
from typing import Any

from jax.extend.core import jaxprs_in_params

from jaxmix.numerics.devices import is_cpu

MEMORY_BUDGET = 4 * 2**30
"""The most bytes that the results of one call may take."""

# Bytes for a chunk's largest array, and the most members in a chunk. A CPU chunk stays near its
# cache and leaves work for the other cores; an accelerator needs a million threads to be busy.
_CPU_CHUNK = (4 * 2**20, 8192)
_ACCELERATOR_CHUNK = (2**30, 2**20)
_LEAST_CHUNK = 1024


def bucket(size: int, *, fine: bool = False) -> int:
    """Round up, so that similar sizes share a compilation; by 1/8 at most if large or `fine`."""
    if size <= (32 if fine else 1024):
        return max(16, 1 << (size - 1).bit_length())
    step = 1 << ((size - 1).bit_length() - (4 if fine or size > 16384 else 2))
    return -(-size // step) * step


def chunk_size(member_bytes: int, platform: str) -> int:
    """Members per chunk. It ignores the batch's size, so another size compiles nothing new."""
    budget, most = _CPU_CHUNK if platform == "cpu" else _ACCELERATOR_CHUNK
    return min(most, 1 << max(0, (budget // max(member_bytes, 1)).bit_length() - 1))


def fitted_chunk(chunk: int, size: int) -> int:
    """An accelerator's chunk is so large that a small batch gets one of at most twice its size."""
    return chunk if is_cpu() else min(chunk, max(_LEAST_CHUNK, 1 << (size - 1).bit_length()))


def n_bytes(shaped: Any) -> int:
    return math.prod(shaped.shape) * int(shaped.dtype.itemsize)


def largest_array(jaxpr: Any) -> int:
    """Bytes of the largest value computed, outside kernels that tile a batch for a CPU."""
    largest = 0
    for equation in jaxpr.eqns:
        sizes = [n_bytes(out.aval) for out in equation.outvars if hasattr(out.aval, "dtype")]
        if equation.primitive.name != "custom_vmap_call" or not is_cpu():
            sizes += map(largest_array, jaxprs_in_params(equation.params))
        largest = max(largest, 0, *sizes)
    return largest
