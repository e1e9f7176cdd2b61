"""The tables that any record makes of its fields, from their ranks alone."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from jaxmix._core.display import MOST_ROWS, Page, Table
from jaxmix._core.text import counted, entries, entry_of, number, printable

_MOST_COLUMNS = 6


def public_name(kind: type) -> str:
    """As users write it: `coins.Mixture`, or `Fit`."""
    package, module, *_ = *kind.__module__.split("."), ""
    return (
        f"{module}.{kind.__name__}" if package == "jaxmix" and module[0] != "_" else kind.__name__
    )


def spread_out(record: Any) -> Any:
    """A record in NumPy, in which no field is shared by the batch."""
    batch, (leaves, tree) = record.batch_shape, jax.tree.flatten(record)
    own = (np.shape(x)[np.ndim(x) - rank :] for x, rank in zip(leaves, record.ranks(), strict=True))
    return jax.tree.unflatten(
        tree, [np.broadcast_to(x, batch + y) for x, y in zip(leaves, own, strict=True)]
    )


def _numbers(tree: Any, n_axes: int) -> tuple[Iterator[tuple[str, Any]], int]:
    """Each named number of `tree`, as an array over the first `n_axes`; and how many there are."""
    leaves = jax.tree.leaves(tree)
    named = ((name, entry_of(leaves[i], index)) for name, i, index in entries(tree, n_axes))
    return named, sum(math.prod(np.shape(leaf)[n_axes:]) for leaf in leaves)


def _apart(values: Any) -> list[str]:
    """Numbers with the digits that it takes to tell them apart, as for years that are close."""
    finite = [float(x) for x in values if not isinstance(x, str) and np.isfinite(x)]
    spread = 100 * (max(finite) - min(finite)) if finite else 0
    return [x if isinstance(x, str) else number(x, spread) for x in values]


def by_row(tree: Any, shape: tuple[int, ...], labels: Any = None, **last: Any) -> Page:
    """A row for each index of the first axes of `tree`, a column for each number, then `last`."""
    named, count = _numbers(tree, len(shape))
    columns = dict(itertools.islice(named, _MOST_COLUMNS)) | last
    first = list(itertools.islice(np.ndindex(shape), MOST_ROWS))
    labelled = labels is not None and np.shape(labels) == shape
    names = [printable(labels[i], 30) if labelled else ", ".join(map(str, i)) for i in first]
    cells = (_apart([column[i] for i in first]) for column in columns.values())
    page: Page = [Table(["", *columns], zip(names, *cells, strict=True), math.prod(shape))]
    if count > _MOST_COLUMNS:
        page.append(f"… and {counted(count - _MOST_COLUMNS, 'more column')}")
    return page


def by_component(mixture: Any) -> Page:
    """A row for each component; or a column, if there are few and each has many numbers."""
    named, count = _numbers(mixture, 1)
    if count <= _MOST_COLUMNS or mixture.k > _MOST_COLUMNS:
        return by_row(mixture, (mixture.k,))
    return [Table(["", *map(str, range(mixture.k))], ([x, *_apart(y)] for x, y in named), count)]
