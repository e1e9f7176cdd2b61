"""When an iteration stops. None stands for the default of the method in use."""

from typing import Any


def or_defaults(defaults: tuple[float, int], *given: Any) -> tuple[Any, ...]:
    return tuple(d if x is None else x for d, x in zip(defaults, given, strict=True))
