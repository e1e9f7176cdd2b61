"""Kernels that hold their batch on the last axis, in lanes.

`vmap` puts the batch first, which leaves a CPU's vector units a last axis of three or four numbers,
and makes a whole batch wait for its slowest member. A lane kernel gets the batch itself. Each array
has a last axis of lanes, of length 1 where all lanes share it.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_batching import custom_vmap

from jaxmix.numerics.devices import block_size, is_cpu, tile_ladder

T = TypeVar("T")

_VECTOR = 64  # XLA vectorises no loop shorter than this


def lanewise(kernel: Callable[..., T]) -> Callable[..., T]:
    """Turn a lane kernel into a function of one member, whose `vmap` fills the lanes."""

    @custom_vmap
    def lanes(*args: Any) -> T:
        width = n_lanes(args)
        return jax.tree.map(lambda x: widen(x, width), kernel(*args))  # type: ignore[no-any-return]

    @lanes.def_vmap
    def merge(size: int, in_batched: Any, *args: Any) -> tuple[T, Any]:
        width = n_lanes(args)

        def into_lanes(x: Array, batched: bool) -> Array:
            if not batched and x.shape[-1] == 1:
                return x
            x = jnp.moveaxis(x, 0, -2) if batched else x[..., None, :]
            return jnp.broadcast_to(x, (*x.shape[:-2], size, width)).reshape(
                *x.shape[:-2], size * width
            )

        def out_of_lanes(x: Array) -> Array:
            x = widen(x, size * width)
            return jnp.moveaxis(x.reshape(*x.shape[:-1], size, width), -2, 0)

        result = lanes(*jax.tree.map(into_lanes, args, tuple(in_batched)))
        return jax.tree.map(out_of_lanes, result), jax.tree.map(lambda _: True, result)

    def member(*args: Any) -> T:
        result = lanes(*jax.tree.map(lambda x: jnp.asarray(x)[..., None], args))
        return jax.tree.map(lambda x: x[..., 0], result)  # type: ignore[no-any-return]

    return member


def n_lanes(tree: Any) -> int:
    return int(max(x.shape[-1] for x in jax.tree.leaves(tree)))


def widen(x: Array, width: int) -> Array:
    return jnp.broadcast_to(x, (*x.shape[:-1], width))


def select(mask: Array, chosen: T, other: T) -> T:
    """Choose between two trees, lane by lane."""

    def pick(a: Array, b: Array) -> Array:
        return jnp.where(jnp.expand_dims(mask, range(max(jnp.ndim(a), jnp.ndim(b)) - 1)), a, b)

    return jax.tree.map(pick, chosen, other)  # type: ignore[no-any-return]


def settle(tree: T, uses: int = 1) -> T:
    """Have XLA store these arrays, instead of computing them again inside each of their uses.

    On a CPU it fuses across `optimization_barrier`, and a fused choice or concatenation stops the
    loop around it from being vectorised. It cannot fuse across a loop, even one that never runs.
    Small arrays are not worth that, unless each entry has many `uses`.
    """
    size = max(x.size for x in jax.tree.leaves(tree))
    if not is_cpu() or size * uses < _VECTOR:
        return tree
    never = jax.lax.optimization_barrier(jnp.array(False))
    return jax.lax.while_loop(
        lambda state: state[0],
        lambda state: (~state[0], jax.tree.map(jnp.zeros_like, state[1])),
        (never, tree),
    )[1]


def lengthwise(matrix: Array) -> Array:
    """Have XLA compute and store a matrix along its longer axis."""
    return settle(matrix.T).T if matrix.shape[0] > matrix.shape[1] else settle(matrix)


def tiled(kernel: Callable[..., T], *args: Any, width: int) -> T:
    """`kernel(*args)`, computed `width` lanes at a time on a CPU, so that it stays in cache."""
    size = n_lanes(args)
    width = block_size(width)
    if width >= size:
        return kernel(*args)

    def tile(start: Array) -> Any:
        def cut(x: Array) -> Array:
            return x if x.shape[-1] == 1 else jax.lax.dynamic_slice_in_dim(x, start, width, -1)

        return jax.tree.map(lambda x: widen(x, width), kernel(*jax.tree.map(cut, args)))

    def join(x: Array) -> Array:
        x = jax.lax.collapse(jnp.moveaxis(x, 0, -2), -2)
        whole = size // width * width  # the last tile slid back to stay in bounds
        return x if whole == size else jnp.concatenate([x[..., :whole], x[..., whole - size :]], -1)

    joined: T = jax.tree.map(join, jax.lax.map(tile, jnp.arange(0, size, width)))
    return joined


def until_done(
    advance: Callable[..., T], pending: Callable[[T], Array], state: T, *inputs: Any, width: int
) -> T:
    """Repeat `state = advance(state, *inputs)` on the lanes that are `pending`, and only on them.

    Each pass packs those lanes into tiles, of `width` on a CPU, so easy members never wait for
    hard ones. Every lane that `advance` sees is pending.
    """
    size = n_lanes((state, inputs))

    def packed(width: int, state: T) -> T:
        waiting = pending(state)
        count, queue = jnp.sum(waiting), _positions(waiting)

        def tile(i: Array, state: T) -> Any:
            # A short tile is filled with copies of its lanes, whose answers are not needed.
            own, place = jnp.minimum(count - i * width, width), jnp.arange(width)
            lanes = queue[i * width + place % own]
            homes = jnp.where(place < own, lanes, size + place)

            def take(x: Array) -> Array:
                return x if x.shape[-1] == 1 else x.at[..., lanes].get(mode="promise_in_bounds")

            def put(x: Array, new: Array) -> Array:
                if is_cpu():  # where writing a lane twice costs less than a check of bounds
                    return x.at[..., lanes].set(widen(new, width), mode="promise_in_bounds")
                return x.at[..., homes].set(widen(new, width), mode="drop", unique_indices=True)

            return jax.tree.map(put, state, advance(*jax.tree.map(take, (state, *inputs))))

        done: T = jax.lax.fori_loop(0, (count + width - 1) // width, tile, state)
        return done

    def busier_than(count: int, state: T) -> Array:
        return jnp.sum(pending(state)) > count

    state = jax.tree.map(lambda x: widen(x, size), state)
    if size == 1:
        return jax.lax.while_loop(partial(busier_than, 0), lambda x: advance(x, *inputs), state)
    for own, left in tile_ladder(width, size):
        state = jax.lax.while_loop(partial(busier_than, left), partial(packed, own), state)
    return state


def _positions(flags: Array) -> Array:
    """Where the flags are true, then zeros. `jnp.nonzero` adds every false one to a single cell."""
    index = jnp.arange(len(flags), dtype=jnp.int32)
    ranks = jnp.where(flags, jnp.cumsum(flags, dtype=jnp.int32) - 1, len(flags) + index)
    return jnp.zeros_like(index).at[ranks].set(index, mode="drop", unique_indices=True)
