"""Whether an argument is the data or a mixture of the family that a function expects."""

import functools
import types
import typing
from collections.abc import Callable
from typing import Any, NamedTuple

from jaxmix._core.layouts import public_name
from jaxmix._core.records import Record


class _Kind(NamedTuple):
    role: str | None
    family: str | None
    """None for a base class, which stands for any family."""


@functools.cache
def _kind(cls: type) -> _Kind:
    role = "data" if hasattr(cls, "padded") else "mixture" if hasattr(cls, "log_joint") else None
    names = (public_name(base).rpartition(".")[0] for base in cls.__mro__)
    return _Kind(role if issubclass(cls, Record) else None, next(filter(None, names), None))


def is_data(value: Any) -> bool:
    return _kind(type(value)).role == "data"  # type: ignore[arg-type]


def _check(name: str, value: Any, wanted: _Kind) -> None:
    found = _kind(type(value))  # type: ignore[arg-type]
    if found.role == wanted.role and wanted.family in (None, found.family):
        return
    given = public_name(type(value))
    if wanted.role == "mixture":
        hint = "; pass its .mixture" if hasattr(value, "mixture") else ""
        raise ValueError(f"{name} must be a {wanted.family}.Mixture, not a {given}{hint}")
    if found.role == "data":
        raise ValueError(f"{name} must be {wanted.family} data, not a {given}")
    raise ValueError(
        f"{name} must come from a family's constructor, such as coins.histogram(heads, tosses), "
        f"not be a {given}"
    )


def check_data(data: Any, like: type = object) -> None:
    """Refuse what is not a data set, of the family of the class `like` if it has one."""
    _check("data", data, _Kind("data", _kind(like).family))


@functools.cache
def _expected(function: Callable[..., Any]) -> list[tuple[str, _Kind, bool]]:
    """Each parameter that is annotated as data or a mixture, and whether it may be None."""
    found = []
    for name, hint in typing.get_type_hints(function).items():
        union = typing.get_origin(hint) in (typing.Union, types.UnionType)
        first, *others = typing.get_args(hint) if union else [hint]
        cls = typing.get_origin(first) or getattr(first, "__bound__", first)
        kind = _kind(cls if isinstance(cls, type) else object)
        kind = _Kind("mixture", None) if first is typing.Self else kind
        if name != "return" and kind.role and set(others) <= {type(None)}:
            found.append((name, kind, bool(others)))
    return found


def check_families(function: Callable[..., Any], arguments: dict[str, Any]) -> None:
    """Hold arguments to their annotations. A base class means the family of the others."""
    for name, wanted, optional in _expected(function):
        if not (optional and arguments[name] is None):
            kinds = (_kind(type(x)) for x in arguments.values())  # type: ignore[arg-type]
            family = wanted.family or next((x.family for x in kinds if x.role), None)
            _check(name, arguments[name], _Kind(wanted.role, family))
