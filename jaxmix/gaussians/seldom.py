"""Work that few data sets need, and that a batch should skip when none of its members does."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
from jax import Array
from jax.custom_batching import custom_vmap

from jaxmix.numerics.lanes import select

T = TypeVar("T")


@custom_vmap
def _anywhere(wanted: Array) -> Array:
    return wanted


@_anywhere.def_vmap
def _in_batch(size: int, in_batched: Any, wanted: Array) -> tuple[Array, bool]:
    return _anywhere(wanted.any()), False


def only_if(wanted: Array, compute: Callable[[], T], otherwise: T) -> T:
    """`compute()` if wanted. Under `vmap`, a plain `cond` would always compute it."""
    return jax.lax.cond(  # type: ignore[no-any-return]
        _anywhere(wanted), lambda: select(wanted, compute(), otherwise), lambda: otherwise
    )
