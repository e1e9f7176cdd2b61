"""The values that a user's function reads from outside itself.

A trace freezes them. They are therefore part of a program's key, or a loop over a global would get
the first answer every time.
"""

import dis
import functools
import sys
import types
from collections.abc import Hashable
from typing import Any

import numpy as np


class ByIdentity:
    """Stands for a value that cannot be compared, and keeps its address from being reused."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ByIdentity) and other.value is self.value


def _is_users(module: str | None) -> bool:
    package = (module or "").partition(".")[0]
    installed = "-packages" in (getattr(sys.modules.get(package), "__file__", None) or "")
    library = installed or package in ("jax", "jaxmix") or package in sys.stdlib_module_names
    return package == "__main__" or not library


@functools.lru_cache(maxsize=1024)
def _loaded(code: types.CodeType, operations: tuple[str, ...]) -> tuple[str, ...]:
    """The names that these operations load, in the code or in functions defined within it."""
    inner = (_loaded(x, operations) for x in code.co_consts if isinstance(x, types.CodeType))
    return sum(inner, tuple(x.argval for x in dis.get_instructions(code) if x.opname in operations))


def _is_set(cell: types.CellType) -> bool:
    return cell != types.CellType()  # an empty cell is unequal to any other, whatever that holds


def _read_by(function: types.FunctionType) -> list[Any]:
    def read(space: dict[str, Any], *operations: str) -> list[Any]:
        return [space.get(name) for name in _loaded(function.__code__, operations)]

    cells = [cell.cell_contents for cell in function.__closure__ or () if _is_set(cell)]
    direct = [*cells, *read(function.__globals__, "LOAD_GLOBAL")]
    modules = [x for x in direct if isinstance(x, types.ModuleType) and _is_users(x.__name__)]
    attributes = [read(vars(module), "LOAD_ATTR", "LOAD_METHOD") for module in modules]
    return [direct, attributes, function.__defaults__, function.__kwdefaults__]


def _parts(value: Any) -> list[Any] | None:
    """What a value holds, or None for a library's object, which is taken not to change."""
    match value:
        case list() | tuple() | set() | frozenset():
            return list(value)
        case dict():
            return [*value, *value.values()]
        case functools.partial():
            return [value.func, value.args, value.keywords]
        case types.MethodType():
            return [value.__func__, value.__self__]
        case types.SimpleNamespace():
            return [vars(value)]
        case types.FunctionType() if _is_users(value.__globals__.get("__name__")):
            return [ByIdentity(value.__code__), *_read_by(value)]
        case type() if _is_users(value.__module__):
            return [*value.__bases__, *vars(value).values()]
        case _ if _is_users(type(value).__module__) and hasattr(value, "__dict__"):
            return [type(value), vars(value)]
        case property():
            return [value.fget]
        case _ if hasattr(value, "__wrapped__"):  # as by vmap or staticmethod
            return [ByIdentity(value), value.__wrapped__]
    return None


def snapshot(value: Any) -> Hashable:
    """Something to compare, which changes when anything that `value` holds or reads does."""
    seen: dict[int, tuple[int, Any]] = {}

    def taken(value: Any) -> Hashable:
        if isinstance(value, int | float | complex | str | np.generic | None):
            return repr(value)
        if isinstance(value, np.ndarray):
            return value.dtype, value.shape, hash(value.tobytes())
        if id(value) in seen:
            return seen[id(value)][0]
        if (parts := _parts(value)) is None:
            return value if isinstance(value, ByIdentity) else ByIdentity(value)
        seen[id(value)] = len(seen), value
        return type(value), *map(taken, parts)

    return None if _parts(value) is None else taken(value)
