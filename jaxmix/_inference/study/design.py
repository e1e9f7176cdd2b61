"""A design's grid of conditions, and the names by which the table and the folder know them."""

import itertools
import math
import numbers
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxmix._core.faults import check_size
from jaxmix._core.fingerprint import describe

Label = bool | int | float | str | None

MAX_CONDITIONS = 100_000
_RESERVED = ("n_replicates", "replicate", "replicates")


class Condition(NamedTuple):
    """One row of the grid. Rows with equal `kind` share their static values, and so a program."""

    labels: dict[str, Label]
    static: dict[str, Any]
    traced: dict[str, Any]
    kind: tuple[Label, ...]


def _plain(value: Any) -> Any:
    scalar = isinstance(value, np.generic | np.ndarray | jax.Array) and np.ndim(value) == 0
    return value.item() if scalar else value


def _levels(name: str, given: Any) -> list[tuple[Label, Any]]:
    """Each level's label and value. One float among numbers makes them all floats."""
    if isinstance(given, str | bytes | set) or not isinstance(given, Iterable):
        raise ValueError(f"design[{name!r}] must be a list of levels, such as [{given!r}]")
    listed = given.values() if isinstance(given, Mapping) else given
    values = list(map(_plain, itertools.islice(listed, MAX_CONDITIONS + 1)))
    if not values:
        raise ValueError(f"design[{name!r}] has no levels")
    if {type(value) for value in values} == {int, float}:
        values = list(map(float, values))
    names = map(_plain, given) if isinstance(given, Mapping) else values
    labels = [x if isinstance(x, Label) else describe(x) for x in names]
    if len(set(map(repr, labels))) < len(labels):
        twice = next(x for i, x in enumerate(labels) if repr(x) in map(repr, labels[:i]))
        raise ValueError(
            f"design[{name!r}] has two levels called {twice!r}. "
            "If they differ, name them with a dict: {name: level}."
        )
    return list(zip(labels, values, strict=False))


def _as_arrays(name: str, value: Any) -> Any:
    if not all(
        isinstance(x, numbers.Real | np.ndarray | jax.Array) for x in jax.tree.leaves(value)
    ):
        raise ValueError(f"{name!r} cannot be traced: {describe(value)} is not made of numbers")
    return jax.tree.map(np.asarray, value)


def conditions(design: Mapping[str, Any], traced: Collection[str]) -> list[Condition]:
    """Every combination of levels, with the last factor changing fastest."""
    if not isinstance(design, Mapping) or not all(isinstance(name, str) for name in design):
        raise ValueError('design must be a dict of lists, such as {"m": [100, 1000]}')
    if taken := [name for name in design if name in _RESERVED]:
        raise ValueError(f"a factor cannot be called {taken[0]!r}, which names a column of results")
    traced = [traced] if isinstance(traced, str) else traced
    if unknown := [name for name in traced if name not in design]:
        raise ValueError(f"traced names {unknown[0]!r}, which is not in the design")
    factors = {name: _levels(name, given) for name, given in design.items()}
    size = math.prod(map(len, factors.values()))
    check_size("the number of conditions", size, most=MAX_CONDITIONS)

    def condition(levels: tuple[tuple[Label, Any], ...]) -> Condition:
        labels, static, arrays = {}, {}, {}
        for name, (label, value) in zip(factors, levels, strict=True):
            labels[name] = label
            if name in traced or isinstance(value, float):
                arrays[name] = _as_arrays(name, value)
            else:
                static[name] = value
        kind = tuple(repr(labels[name]) if name in static else None for name in factors)
        return Condition(labels, static, arrays, kind)

    return list(map(condition, itertools.product(*factors.values())))
