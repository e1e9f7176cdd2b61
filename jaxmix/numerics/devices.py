"""Handing work to a device. What a CPU takes piece by piece, an accelerator takes at once."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_batching import sequential_vmap

from jaxmix.numerics.precision import is_concrete

T = TypeVar("T")

_ACCELERATOR_FACTOR = 8192
_NARROW_FACTOR = 256  # a narrower tile takes as long, since launching its kernels is the cost
_ALIGNMENT = 64


def in_use() -> list[Any]:
    """Where a call runs: on the device that the caller chose, or on all of the default kind."""
    chosen = jax.config.jax_default_device  # type: ignore[attr-defined]
    if chosen is None or isinstance(chosen, str):
        return list(jax.local_devices(backend=chosen))
    return [chosen]


def platform() -> str:
    return str(in_use()[0].platform)


def is_cpu() -> bool:
    return platform() == "cpu"


def block_size(on_cpu: int) -> int:
    """How many items one step of a loop should take, on the device in use."""
    return on_cpu if is_cpu() else on_cpu * _ACCELERATOR_FACTOR


def tile_ladder(on_cpu: int, size: int) -> list[tuple[int, int]]:
    """Widths of tiles for `size` lanes, each with the pending lanes that it leaves to the next.

    Stragglers would waste an accelerator's wide tile. Each width compiles anew, so there are two.
    """
    wide, narrow = min(block_size(on_cpu), size), on_cpu * _NARROW_FACTOR
    return [(wide, 0)] if is_cpu() or wide < 4 * narrow else [(wide, wide // 4), (narrow, 0)]


def zero_padded(x: Any, axis: int, size: int) -> Any:
    """Pad an axis to `size`. Known values go where XLA can read them without another copy."""
    shape = list(x.shape)
    shape[axis] = size
    if not is_concrete(x):
        return jnp.pad(x, [(0, new - old) for new, old in zip(shape, x.shape, strict=True)])
    n_bytes = math.prod(shape) * x.dtype.itemsize
    memory = np.zeros(n_bytes + _ALIGNMENT, np.uint8)
    padded = memory[-memory.ctypes.data % _ALIGNMENT :][:n_bytes].view(x.dtype).reshape(shape)
    padded[tuple(map(slice, x.shape))] = x
    return padded


def over(function: Callable[[Any], T], stack: Any) -> T:
    """Map over a first axis: in a loop on a CPU, and at once on an accelerator."""
    mapped: T = jax.lax.map(function, stack) if is_cpu() else jax.vmap(function)(stack)
    return mapped


def in_turn(function: Callable[..., T]) -> Callable[..., T]:
    """Make `vmap` of a function loop over the members on a CPU. An accelerator takes them all."""
    return sequential_vmap(function) if is_cpu() else function
