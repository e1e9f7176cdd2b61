"""One copy of a large array, which both guards it from its owner and serves as the padded one."""

import weakref
from typing import Any

from jaxmix.numerics.devices import zero_padded
from jaxmix.numerics.precision import is_concrete

_WHOLES: dict[int, Any] = {}


def with_room(x: Any, axis: int, size: int) -> Any:
    """A copy of `x` that `with_zeros(x, axis, size)` need not copy again."""
    if not is_concrete(x):
        return x
    whole = zero_padded(x, axis, size)
    view = whole[tuple(map(slice, x.shape))]
    _WHOLES[id(view)] = whole
    weakref.finalize(view, _WHOLES.pop, id(view))
    return view


def with_zeros(x: Any, axis: int, size: int) -> Any:
    whole = _WHOLES.get(id(x))
    return whole if whole is not None and whole.shape[axis] == size else zero_padded(x, axis, size)
