"""A user's function enters a program as its traces, so no change to what it reads goes unseen.

Each call traces the function again, alone, on the shapes that the program gives it. The arrays
that it closes over become inputs of the program, and the rest becomes part of its key.
"""

import dataclasses
import functools
import numbers
import sys
import types
from collections.abc import Callable, Hashable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxmix._core import batching
from jaxmix._core.fingerprint import fingerprint, functions_in
from jaxmix._core.keys import Key
from jaxmix._core.program import ARRAYS, Call, Program, opened, restored, split
from jaxmix._core.records import Record
from jaxmix._core.tracing import trace
from jaxmix.numerics.precision import is_concrete, tracing

Signature = tuple[Any, tuple[jax.ShapeDtypeStruct, ...]]

_INERT = (Record, *ARRAYS, int, float, str, types.NoneType)  # not worth searching for functions


def is_ours(function: Any) -> bool:
    """Whether this is one of the library's functions or a partial of one: they never change."""
    if type(function) is functools.partial:
        return is_ours(function.func)
    named: Any = function if isinstance(function, types.FunctionType) else type(function)
    if not (named.__module__ or "").startswith("jaxmix."):
        return False
    # A closure has no such home, and nor has a user's wrapper that copied our function's name.
    home = sys.modules.get(named.__module__)
    path = named.__qualname__.split(".")
    return functools.reduce(lambda space, name: getattr(space, name, None), path, home) is named


@dataclasses.dataclass(frozen=True)
class _Trace:
    """What a function does with arguments of one signature."""

    signature: Signature
    identity: Hashable
    results: tuple[Any, tuple[Any, ...]]
    """The result's structure and leaves, with None for each number or array."""
    jaxpr: Any = dataclasses.field(compare=False)


class _UntracedError(Exception):
    """Ends the trace of a program at a call for which it lacks a `_Trace`."""


def _parted(tree: Any, kinds: Any) -> tuple[list[Any], tuple[Any, tuple[Any, ...]]]:
    """The leaves of these kinds, and all that is left of the tree."""
    leaves, structure = jax.tree.flatten(tree)
    rest = tuple(None if isinstance(x, kinds) else x for x in leaves)
    return [x for x in leaves if isinstance(x, kinds)], (structure, rest)


def _joined(arrays: Any, structure: Any, rest: tuple[Any, ...]) -> Any:
    remaining = iter(arrays)
    return structure.unflatten([next(remaining) if x is None else x for x in rest])


def _as_input(array: Any) -> Any:
    if jnp.issubdtype(array.dtype, jax.dtypes.prng_key):
        return Key.read(array)
    return np.asarray(array) if is_concrete(array) else array


def _record(function: Callable[..., Any], signature: Signature) -> tuple[_Trace, list[Any]]:
    """One trace of `function`, and the arrays that it holds."""
    bound, rest = _parted(opened(function), ARRAYS)
    results = []

    def flat(bound: list[Any], given: list[Any]) -> list[Any]:
        args, keywords = signature[0].unflatten(given)
        result = restored(_joined(bound, *rest))(*args, **keywords)
        arrays, others = _parted(result, (*ARRAYS, numbers.Number, np.generic))
        results.append(others)
        return arrays

    closed, _ = trace(flat, bound, list(signature[1]))
    held = [*map(_as_input, [*closed.consts, *bound])]
    jaxpr = closed.jaxpr.replace(
        constvars=[], invars=[*closed.jaxpr.constvars, *closed.jaxpr.invars]
    )
    # A callback runs as it is. Rules for derivatives matter only to a caller who is tracing.
    callbacks, rules = functions_in(jaxpr)
    identity = fingerprint(jaxpr), callbacks, tuple(map(id, rules)) if tracing() else ()
    return _Trace(signature, identity, results[-1], jaxpr), held


def _replay(place: Any, traces: Any, held: Any, /, *args: Any, **keywords: Any) -> Any:
    """Stand for a function of the user's. `place` says which, and in whose arguments."""
    given, structure = jax.tree.flatten((args, keywords))
    avals = map(jax.typeof, given)
    signature = structure, tuple(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in avals)
    for known, arrays in zip(traces, held, strict=True):
        if known.signature == signature:
            return _joined(jax.core.eval_jaxpr(known.jaxpr, [], *arrays, *given), *known.results)
    raise _UntracedError(place, signature)


@functools.lru_cache(maxsize=512)
def _next_call(program: Program, specs: tuple[Any, ...]) -> tuple[int, Signature] | None:
    """The first call of a user's function that the program has no trace of."""
    try:
        batching.result_shapes(Call(program, list(specs), [x.shape for x in specs], ()))
    except _UntracedError as error:
        (owner, position), signature = error.args
        if owner is not program.function:  # this program is part of another
            raise
        return position, signature
    return None


def _with_users(change: Callable[[Any], Any], tree: Any) -> Any:
    """Apply `change` to each function of the user's, looking inside partials of our own."""

    def changed(x: Any) -> Any:
        if callable(x) and not is_ours(x):
            return change(x)
        if type(x) is not functools.partial:
            return x
        args, keywords = _with_users(change, (x.args, x.keywords))
        return functools.partial(x.func, *args, **keywords)

    return jax.tree.map(changed, tree, is_leaf=lambda x: callable(x) or isinstance(x, Record))


def prepare(function: Callable[..., Any], arguments: dict[str, Any]) -> Call:
    """Prepare `function(**arguments)`, where the arguments may hold functions of the user's."""
    users: list[tuple[Any, list[_Trace], list[Any]]] = []

    def stand_in(users_function: Any) -> Any:
        users.append((users_function, [], []))
        return functools.partial(_replay, (function, len(users) - 1), *users[-1][1:])

    staged = {
        name: x if isinstance(x, _INERT) else _with_users(stand_in, x)
        for name, x in arguments.items()
    }
    call = split(function, staged)
    while users:
        pairs = zip(call.member_shapes, map(jnp.result_type, call.arrays), strict=True)
        wanted = _next_call(call.program, tuple(jax.ShapeDtypeStruct(*x) for x in pairs))
        if wanted is None:
            break
        users_function, traces, held = users[wanted[0]]
        known, arrays = _record(users_function, wanted[1])
        traces.append(known)
        held.append(arrays)
        call = split(function, staged)
    return call
