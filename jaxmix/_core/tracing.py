"""Trace a user's function as it is now, whatever JAX remembers of it."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
from jax.extend.core import jaxprs_in_params

from jaxmix.numerics.precision import afresh

_JAX, _OURS = f" at {Path(jax.__file__).parent / '_src'}", f" at {Path(__file__).parents[1]}"


def _inner_results(jaxpr: Any) -> Iterator[int]:
    """The identities of what the user's own `jit`s, loop bodies and branches return."""
    for step in jaxpr.eqns:
        for inner in jaxprs_in_params(step.params):
            source = inner.debug_info.func_src_info or ""
            if _OURS not in source:
                yield from () if _JAX in source else map(id, inner.outvars)
                yield from _inner_results(inner)


def trace(function: Callable[..., Any], *arguments: Any) -> tuple[Any, Any]:
    """The closed jaxpr of `function(*arguments)`, and the shapes of its result."""

    def once() -> tuple[Any, Any]:
        # A new lambda, since JAX would remember the last trace of any older function.
        return jax.make_jaxpr(lambda *x: function(*x), return_shape=True)(*arguments)

    # JAX also remembers inner functions that outlive the call, and two traces then share them.
    # Only then is its memory bypassed, which is several times slower.
    first = once()
    if not (inner := set(_inner_results(first[0].jaxpr))):
        return first
    second = once()
    if inner.isdisjoint(_inner_results(second[0].jaxpr)):
        return second
    with afresh():
        return once()
