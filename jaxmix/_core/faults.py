"""Bad input, described once: an error where values are known, a mask where they are traced."""

import functools
import numbers
import operator
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxmix.numerics.precision import namespace


class Fault(NamedTuple):
    """`argument` breaks `rule` wherever `found` is true; `values` are what to quote."""

    argument: str
    rule: str
    found: Any
    values: Any
    rank: int = 1
    """Trailing axes of `found` that belong to one data set; the first of them is the rows."""


class BadRowError(ValueError):
    """Malformed input, with its place kept apart so that a file reader can name line and column."""

    def __init__(self, argument: str, rule: str, value: float, index: tuple[int, ...], rank: int):
        super().__init__(argument, rule, value, index, rank)
        self.argument, self.rule, self.value = argument, rule, value
        self.member = index[: len(index) - rank]
        self.row = index[len(self.member)] if rank else None

    def __str__(self) -> str:
        place = [f"row {self.row}"] if self.row is not None else []
        if self.member:
            place.append(f"batch member {', '.join(map(str, self.member))}")
        found = f"{' of '.join(place)} has" if place else "found"
        return f"{self.argument} {self.rule}, but {found} {self.value:.15g}"


def nonnegative(name: str, values: Any, *, whole: bool = False, rank: int = 1) -> Iterator[Fault]:
    """The faults of a count."""
    yield Fault(
        name, "must be finite and at least 0", ~((values >= 0) & (values < np.inf)), values, rank
    )
    if whole:
        yield Fault(
            name, "must be whole numbers", namespace(values).floor(values) != values, values, rank
        )


def on_simplex(name: str, values: Any, *, rank: int = 1) -> Iterator[Fault]:
    """The faults of probabilities along the last axis."""
    yield from nonnegative(name, values, rank=rank)
    total = values.sum(-1)
    yield Fault(name, "must sum to 1", abs(total - 1) > 1e-4, total, rank - 1)


STOPPING = ("tolerance", "max_steps")


def stopping_faults(tolerance: Any, max_steps: Any, **_: Any) -> Iterator[Fault]:
    """The faults of an iterative fit's options. None stands for its default."""
    if tolerance is not None:
        yield from nonnegative("tolerance", tolerance, rank=0)
    if max_steps is not None:
        yield Fault("max_steps", "must be at least 1", ~(max_steps >= 1), max_steps, rank=0)


def raise_first(faults: Iterable[Fault]) -> None:
    """Raise for the first bad row of the first fault found."""
    for argument, rule, found, values, rank in faults:
        if np.any(found):
            index = tuple(map(int, np.unravel_index(np.argmax(found), np.shape(found))))
            value = float(np.broadcast_to(values, np.shape(found))[index])
            raise BadRowError(argument, rule, value, index, min(rank, len(index)))


def faulty(faults: Iterable[Fault]) -> Any:
    """For each member of the batch, whether any fault was found."""
    masks = (
        namespace(fault.found).any(
            fault.found, axis=tuple(range(-min(fault.rank, np.ndim(fault.found)), 0))
        )
        for fault in faults
    )
    return functools.reduce(operator.or_, masks, np.False_)


def check_size(name: str, value: Any, *, least: int = 1, most: float = np.inf) -> int:
    """A static size as a Python integer."""
    whole = (
        isinstance(value, numbers.Real) and not isinstance(value, bool) and float(value) % 1 == 0
    )
    if not whole or value < least:
        raise ValueError(f"{name} must be an integer of at least {least}, not {value!r}")
    if value > most:
        raise ValueError(f"{name} is {int(value):,}, past the limit of {int(most):,}")
    return int(value)


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def check_level(name: str, value: float) -> None:
    if not 0 < value < 1:
        raise ValueError(f"{name} must lie strictly between 0 and 1, not {value!r}")
