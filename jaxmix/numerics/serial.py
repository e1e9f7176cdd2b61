"""Solvers that are large enough to fill a core with a single member of a batch."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix.numerics.definite import in_turn

T = TypeVar("T")


def one_at_a_time(solve: Callable[..., T]) -> Callable[..., T]:
    """`solve(*args)` as a function of `(wanted, *args)`, giving zeros where it is not wanted.

    On a CPU, `vmap` takes the members in turn: none waits for a slower one, and padding is free.
    """
    traced_once = jax.jit(solve)

    def guarded(wanted: Array, *args: Any) -> T:
        blank = jax.tree.map(jnp.zeros_like, traced_once.eval_shape(*args))
        return jax.lax.cond(wanted, traced_once, lambda *_: blank, *args)  # type: ignore[no-any-return]

    return in_turn(guarded)
