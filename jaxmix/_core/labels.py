"""Labels of any kind, mapped to positions in sorted order."""

import sys
from typing import Any

import numpy as np

from jaxmix.numerics.precision import as_array


def _missing(name: str, row: Any) -> ValueError:
    return ValueError(f"{name} must not be missing, but is in row {row}")


def positions(labels: Any, name: str) -> tuple[Any, Any]:
    """The distinct labels in sorted order, and each row's position among them."""
    polars = sys.modules.get("polars")
    is_text = polars and isinstance(labels, polars.Series) and labels.dtype == polars.String
    if polars and is_text and not labels.has_nulls():  # makes no Python object for each row
        levels = labels.unique().sort()
        codes = labels.replace_strict(levels, np.arange(len(levels)), return_dtype=polars.Int64)
        return levels.to_numpy(), codes.to_numpy()

    column = as_array(labels)
    if isinstance(labels, np.matrix) and 1 in labels.shape:  # which cannot have one axis
        column = column.ravel()
    if (
        isinstance(labels, list | tuple)
        and column.dtype.kind in "Uf"
        and column.tolist() != [*labels]
    ):
        column = np.array(labels, object)  # NumPy made 1 into "1", or rounded a long integer
    if column.ndim != 1:
        raise ValueError(f"{name} must be one label for each row, not of shape {column.shape}")
    if np.ma.is_masked(column):
        raise _missing(name, np.argmax(column.mask))
    if (column := np.asarray(column)).dtype.kind != "O":
        if (missing := column != column).any():
            raise _missing(name, np.argmax(missing))
        return np.unique(column, return_inverse=True)

    # Sorting millions of Python objects is slow, so sort only the distinct ones.
    rows = column.tolist()
    try:
        distinct = set(rows)
    except TypeError as error:
        raise ValueError(f"{name} must be labels, such as text or numbers: {error}") from None
    for label in distinct:
        if label is None or ((label == label) is not True and (label == label) is not np.True_):
            raise _missing(name, next(i for i, other in enumerate(rows) if other is label))
    try:
        ordered = sorted(distinct)
    except TypeError as error:
        raise ValueError(f"{name} must be labels of one kind: {error}") from None
    place = {label: i for i, label in enumerate(ordered)}
    found = np.fromiter(map(place.__getitem__, rows), np.intp, len(rows))
    return np.fromiter(ordered, object, len(ordered)), found
