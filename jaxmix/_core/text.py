"""Numbers and labels as people read them, in reports, tables and figures alike."""

import math
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np


def printable(label: Any, most: int | None = None) -> str:
    """A label with its control characters spelt out, cut in the middle to `most` characters."""
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(label))
    if most is None or len(text) <= most:
        return text
    return f"{text[: most - 1 - most // 3]}…{text[-(most // 3) :]}"


def number(value: Any, spread: float = math.inf) -> str:
    """Four significant digits, or as many as keep a value apart from 1, or show its `spread`.

    >>> number(0.123456), number(12345.6), number(0.999991234), number(1990.1234, spread=0.5)
    ('0.1235', '12,346', '0.99999123', '1990.123')
    """
    value, digits = float(value), 4
    if not math.isfinite(value):
        return str(value)
    if 0.999 < value < 1:
        digits = 3 - int(math.log10(1 - value))
    if 0 < spread < abs(value):
        digits = max(digits, 4 + int(math.log10(abs(value)) - math.log10(spread)))
    if abs(value) < 1e15 and (value.is_integer() or abs(value) >= 10 ** (digits - 1) - 0.05):
        return f"{value + 0:,.0f}"
    return f"{value:#.{min(digits, 16)}g}"


def span(low: Any, high: Any) -> str:
    width = float(high) - float(low)
    return f"{number(low, 10 * width)} to {number(high, 10 * width)}"


def counted(n: Any, noun: str, plural: str | None = None) -> str:
    return f"{number(n)} {noun if n == 1 else plural or noun + 's'}"


def entries(tree: Any, first_axis: int = 0) -> Iterator[tuple[str, int, tuple[int, ...]]]:
    """A name for each number in a pytree, with the position of its leaf and its index there.

    >>> [name for name, *_ in entries({"mean": 0.5, "biases": np.zeros(2)})]
    ['biases[0]', 'biases[1]', 'mean']
    """
    for position, (path, leaf) in enumerate(jax.tree.leaves_with_path(tree)):
        name = jax.tree_util.keystr(path, simple=True, separator=".") or "value"
        for index in np.ndindex(np.shape(leaf)[first_axis:]):
            yield name + (str(list(index)) if index else ""), position, index


def entry_of(leaf: Any, index: tuple[Any, ...]) -> Any:
    """The number at an index of `entries`, as an array over any axes before it."""
    return np.asarray(leaf)[..., *index]
