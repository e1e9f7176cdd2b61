"""Labels of any kind, mapped to positions in sorted order."""

from typing import Any

import numpy as np


def positions(labels: Any, name: str) -> tuple[Any, Any]:
    """The distinct labels in sorted order, and each row's position among them."""
    column = np.asarray(labels)
    if column.ndim != 1:
        raise ValueError(f"{name} must be one label for each row, not of shape {column.shape}")
    if column.dtype.kind != "O":
        if (missing := column != column).any():
            raise ValueError(f"{name} must not be missing, but is in row {np.argmax(missing)}")
        return np.unique(column, return_inverse=True)

    # Sorting millions of Python objects is slow, so sort only the distinct ones.
    rows = column.tolist()
    distinct = set(rows)
    for label in distinct:
        if label is None or ((label == label) is not True and (label == label) is not np.True_):
            row = next(i for i, other in enumerate(rows) if other is label)
            raise ValueError(f"{name} must not be missing, but is in row {row}")
    try:
        ordered = sorted(distinct)
    except TypeError as error:
        raise ValueError(f"{name} must be labels of one kind: {error}") from None
    place = {label: i for i, label in enumerate(ordered)}
    found = np.fromiter(map(place.__getitem__, rows), np.intp, len(rows))
    return np.fromiter(ordered, object, len(ordered)), found
