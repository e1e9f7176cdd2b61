"""A call split into its arrays and everything else, which is its compilation key."""

import functools
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxmix._core.keys import Key
from jaxmix._core.records import Record
from jaxmix.numerics import devices

ARRAYS = (np.ndarray, jax.Array, jax.ShapeDtypeStruct)


class _Constant(NamedTuple):
    kind: type  # keeps 1, 1.0 and True apart
    value: Hashable


class _Unhashable:
    """A constant that equals no other."""

    def __init__(self, value: Any) -> None:
        self.value = value


class _Partial(Record):
    """A `functools.partial` opened up, so that equal ones share a compilation."""

    func: Any
    args: Any
    keywords: Any


def opened(tree: Any) -> Any:
    """The tree with the arguments of its partials among its leaves."""

    def one(leaf: Any) -> Any:
        if type(leaf) is not functools.partial:
            return leaf
        return _Partial(*opened((leaf.func, leaf.args, leaf.keywords)))

    return jax.tree.map(one, tree)


def restored(tree: Any) -> Any:
    """Undo `opened`, and unwrap keys."""

    def one(node: Any) -> Any:
        if isinstance(node, _Partial):
            func, args, keywords = restored((node.func, node.args, node.keywords))
            return functools.partial(func, *args, **keywords)
        return node.unwrap() if isinstance(node, Key) else node

    return jax.tree.map(one, tree, is_leaf=lambda node: isinstance(node, _Partial | Key))


class Program(NamedTuple):
    """A function of one batch member. `slots` holds None for each array, and the constants."""

    function: Callable[..., Any]
    tree: Any
    slots: tuple[_Constant | _Unhashable | None, ...]
    batched: tuple[bool, ...]
    platform: str
    """Kernels lay themselves out for it as they are traced."""

    def __call__(self, *arrays: Any) -> Any:
        remaining = iter(arrays)
        leaves = [next(remaining) if slot is None else slot.value for slot in self.slots]
        return self.function(**restored(self.tree.unflatten(leaves)))


class Call(NamedTuple):
    """A program and its arrays. Batched arrays are broadcast to `shape` only when they are used."""

    program: Program
    arrays: list[Any]
    member_shapes: list[tuple[int, ...]]
    shape: tuple[int, ...]


def batch_shape(arguments: dict[str, Any]) -> tuple[int, ...]:
    """The batch that the records among `arguments` form together."""
    shapes = {name: x.batch_shape for name, x in arguments.items() if isinstance(x, Record)}
    try:
        return np.broadcast_shapes(*shapes.values())
    except ValueError:
        listed = ", ".join(f"{name} has {shape}" for name, shape in shapes.items() if shape)
        raise ValueError(f"the batch axes do not match: {listed}") from None


def split(function: Callable[..., Any], arguments: dict[str, Any]) -> Call:
    """Prepare `function(**arguments)`. Only arguments that are records can carry a batch.

    Functions count as constants, so a user's must come through `staging.prepare`.
    """
    trees = {name: opened(arguments[name]) for name in sorted(arguments)}
    slots: list[_Constant | _Unhashable | None] = []
    arrays, member_shapes = [], []
    for name, value in trees.items():
        leaves = jax.tree.leaves(value)
        batches = isinstance(arguments[name], Record)
        for leaf, rank in zip(
            leaves, value.ranks() if batches else [None] * len(leaves), strict=True
        ):
            if batches or isinstance(leaf, ARRAYS):
                slots.append(None)
                arrays.append(leaf)
                member_shapes.append(np.shape(leaf)[0 if rank is None else np.ndim(leaf) - rank :])
            elif isinstance(leaf, Hashable):
                leaf = leaf.item() if isinstance(leaf, np.generic) else leaf
                slots.append(_Constant(type(leaf), leaf))
            else:
                slots.append(_Unhashable(leaf))
    batched = tuple(np.ndim(x) > len(own) for x, own in zip(arrays, member_shapes, strict=True))
    tree = jax.tree.structure(trees)
    program = Program(function, tree, tuple(slots), batched, devices.platform())
    return Call(program, arrays, member_shapes, batch_shape(arguments))
