"""Float64 without touching the caller's settings."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import get_opaque_trace_state

from jaxmix.numerics import forking

with jax.core.eval_context():
    _UNTRACED = get_opaque_trace_state()

_EPOCH = jax.make_user_context(None)  # part of the key of each trace that JAX remembers


def afresh() -> AbstractContextManager[Any]:
    """Make JAX trace every function anew, up to the next call of this library."""
    return _EPOCH(object())  # type: ignore[no-any-return]


def tracing() -> bool:
    """Whether the caller is inside `jit`, `vmap` or another transformation, which needs x64 on."""
    if get_opaque_trace_state() == _UNTRACED:
        return False
    # Switching x64 on here would be too late: the caller's inputs are already rounded.
    if jax.dtypes.canonicalize_dtype(np.float64) != np.float64:
        raise RuntimeError(
            "jaxmix needs float64 under jit and vmap. "
            'Put jax.config.update("jax_enable_x64", True) at the top of your program.'
        )
    return True


@contextmanager
def float64() -> Iterator[bool]:
    """Compute in float64 on this thread; yields whether the caller is tracing."""
    forking.check()
    traced = tracing()
    with jax.enable_x64(True), _EPOCH(None):
        yield traced


def is_concrete(*trees: Any) -> bool:
    """Whether every value is known now, so that it can be checked or used as a size."""
    return not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def namespace(*trees: Any) -> Any:
    """NumPy for known values and `jax.numpy` for traced ones, so that a check is written once."""
    return np if is_concrete(*trees) else jnp


def as_array(values: Any) -> Any:
    """A NumPy array, masked if the input or one of its rows is."""
    if polars := sys.modules.get("polars"):  # NumPy has no 128-bit integers, and Polars panics
        wide = polars.Int128, getattr(polars, "UInt128", polars.Int128), polars.Decimal
        if isinstance(values, polars.Series) and values.dtype in wide:
            return np.array(values.to_list(), object)
        if isinstance(values, polars.DataFrame) and any(x in wide for x in values.dtypes):
            return np.column_stack(list(map(as_array, values)))
    if np.ma.isMaskedArray(values):
        return values
    array = np.asarray(values)
    nested = array.ndim > 1 and isinstance(values, list | tuple)
    return np.ma.array(values) if nested and any(map(np.ma.isMaskedArray, values)) else array


def as_float(values: Any, name: str, *, copy: bool = True) -> Any:
    """Read a list, column or array as float64: NumPy if its values are known, else traced.

    The result is a copy, since the caller may reuse a buffer. What keeps nothing can do without.
    """
    # A long list of numbers is slow to walk, and can hold tracers only during a trace.
    if get_opaque_trace_state() != _UNTRACED and not is_concrete(values) and tracing():
        return jnp.asarray(values, dtype=jnp.float64)
    try:
        array = as_array(values)
        if array.dtype.kind in "mMc":
            raise TypeError(f"it holds {array.dtype}")
        floats: Any = array.astype(np.float64, copy=copy)
        return np.asarray(floats.filled(np.nan) if hasattr(floats, "mask") else floats)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be an array of numbers: {error}") from None
