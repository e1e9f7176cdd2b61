"""When an iteration stops. None stands for the default of the method in use."""

from collections.abc import Iterator
from typing import Any

from jaxmix._core.faults import Fault, nonnegative

STOPPING = ("tolerance", "max_steps")


def stopping_faults(tolerance: Any, max_steps: Any, **_: Any) -> Iterator[Fault]:
    if tolerance is not None:
        yield from nonnegative("tolerance", tolerance, rank=0)
    if max_steps is not None:
        yield Fault("max_steps", "must be at least 1", ~(max_steps >= 1), max_steps, rank=0)


def or_defaults(defaults: tuple[float, int], *given: Any) -> tuple[Any, ...]:
    return tuple(d if x is None else x for d, x in zip(defaults, given, strict=True))
