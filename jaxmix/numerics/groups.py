"""Solvers that fill a core with one member of a batch, or with a few."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix.numerics.lanes import lanewise, n_lanes, until_done

T = TypeVar("T")


def in_groups(solve: Callable[..., T], wanted: Array, *args: Any, size: int = 1) -> T:
    """`solve(*args)`, or zeros where it is not `wanted`.

    On a CPU, `vmap` takes the wanted members `size` at a time: they stay in cache, wait only for
    their own group, and padding is free.
    """
    # A batching rule must not close over traced values, as a user's function may have done.
    closed, shapes = jax.make_jaxpr(solve, return_shape=True)(*args)
    specs, tree = jax.tree.flatten(shapes)
    run = functools.partial(jax.core.eval_jaxpr, closed.jaxpr)

    def group(_: Any, inputs: Any) -> tuple[list[Array], Array]:
        axes = jax.tree.map(lambda x: None if x.shape[-1] == 1 else -1, inputs)
        own = jax.tree.map(lambda x: x[..., 0] if x.shape[-1] == 1 else x, inputs)
        if n_lanes(inputs) == 1:
            return [x[..., None] for x in run(*own)], jnp.zeros(1, bool)
        return jax.vmap(run, tuple(axes), -1)(*own), jnp.zeros(1, bool)

    def kernel(wanted: Array, inputs: Any) -> list[Array]:
        zeros = [jnp.zeros((*spec.shape, 1), spec.dtype) for spec in specs]
        return until_done(group, lambda state: state[1], (zeros, wanted), inputs, width=size)[0]

    result: T = jax.tree.unflatten(
        tree, lanewise(kernel)(wanted, [closed.consts, *jax.tree.leaves(args)])
    )
    return result
