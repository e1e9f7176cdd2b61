"""Solvers that are large enough to fill a core with a single member of a batch."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix.numerics.devices import in_turn

T = TypeVar("T")


def one_at_a_time(solve: Callable[..., T], wanted: Array, *args: Any) -> T:
    """`solve(*args)`, or zeros where it is not `wanted`.

    On a CPU, `vmap` takes the members in turn: none waits for a slower one, and padding is free.
    """
    # A batching rule must not close over traced values, as a user's function may have done.
    closed, shapes = jax.make_jaxpr(solve, return_shape=True)(*args)
    specs, tree = jax.tree.flatten(shapes)

    def guarded(wanted: Array, constants: list[Any], leaves: list[Any]) -> Any:
        run = functools.partial(jax.core.eval_jaxpr, closed.jaxpr, constants, *leaves)
        return jax.lax.cond(wanted, run, lambda: [jnp.zeros_like(spec) for spec in specs])

    constants = [jnp.asarray(x) for x in closed.consts]
    result: T = jax.tree.unflatten(tree, in_turn(guarded)(wanted, constants, jax.tree.leaves(args)))
    return result
