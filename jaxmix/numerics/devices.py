"""What a CPU takes piece by piece, to stay in its cache, an accelerator takes at once."""

from collections.abc import Callable
from typing import TypeVar

import jax
from jax.custom_batching import sequential_vmap

T = TypeVar("T")

_ACCELERATOR_FACTOR = 4096


def block_size(on_cpu: int) -> int:
    """How many items one step of a loop should take, on the device in use."""
    return on_cpu if jax.default_backend() == "cpu" else on_cpu * _ACCELERATOR_FACTOR


def in_turn(function: Callable[..., T]) -> Callable[..., T]:
    """Make `vmap` of a function loop over the members on a CPU. An accelerator takes them all."""
    return sequential_vmap(function) if jax.default_backend() == "cpu" else function
