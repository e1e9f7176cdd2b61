"""From a log of labelled units and items to `Rolls`."""

import datetime
from typing import Any

import numpy as np

from jaxmix._core.faults import nonnegative, raise_first
from jaxmix._core.labels import positions
from jaxmix.dice.data import Rolls
from jaxmix.dice.slots import from_entries
from jaxmix.numerics.precision import as_float, float64


def from_pairs(units: Any, items: Any, repeats: Any = None, like: Any = None) -> Rolls:
    """Data from a log in which `units[i]` showed `items[i]`, `repeats[i]` times.

    Labels may be of any one kind. They become rows and faces in sorted order, and stay on the
    result as `units` and `items`.

    Args:
        units: a label for each line of the log.
        items: a label for each line of the log.
        repeats: rolls that each line stands for; 1 by default.
        like: earlier data, or a fit to them, whose items are to be the faces. Rolls of other
            items are left out, and counted in the result's `n_unknown`.

    >>> from_pairs(["ann", "bob", "ann"], ["tea", "tea", "jam"]).items
    array(['jam', 'tea'], dtype='<U3')
    """
    with float64():
        (unit_labels, unit), (item_labels, face) = map(
            positions, (units, items), ("units", "items")
        )
        repeats = np.ones(len(unit)) if repeats is None else as_float(repeats, "repeats")
        if not unit.shape == face.shape == repeats.shape:
            raise ValueError(
                "units, items and repeats must have one length, "
                f"not {unit.shape}, {face.shape} and {repeats.shape}"
            )
        if not len(unit):
            raise ValueError("units must hold at least one label, but is empty")
        raise_first(nonnegative("repeats", repeats, whole=True))
        n_unknown = None
        if like is not None:
            face, item_labels = _places(item_labels, like)[face], like.items
            n_unknown = int(repeats[face < 0].sum())
            unit, face, repeats = (x[face >= 0] for x in (unit, face, repeats))
        shape = len(unit_labels), len(item_labels)
        data = from_entries(unit, face, repeats, shape, np.ones(shape[0]))
        return data.replace(units=unit_labels, items=item_labels, n_unknown=n_unknown)


def _in_one_unit(known: Any, labels: Any) -> list[Any]:
    """NumPy's times become dates, datetimes or integers by their unit, and those never match."""
    if not (times := [x.dtype for x in (known, labels) if x.dtype.kind in "Mm"]):
        return [known, labels]
    kind, python = times[0].kind, datetime.date if times[0].kind == "M" else datetime.timedelta
    for x in (known, labels):
        if x.dtype.kind != kind and (not isinstance(x[0], python) or getattr(x[0], "tzinfo", None)):
            raise ValueError(f"items has labels such as {labels[0]!r}, but like has {known[0]!r}")
    both = [x.astype(f"{kind}8") for x in (known, labels)]
    return [x.astype(np.result_type(*both)) for x in both]


def _places(labels: Any, like: Any) -> Any:
    """Each label's face in `like`, or -1."""
    if getattr(like, "items", None) is None or callable(like.items):
        raise ValueError("like must be data from dice.from_pairs, or a fit to such data")
    known, labels = (x.tolist() for x in _in_one_unit(like.items, labels))
    if isinstance(known[0], str) != isinstance(labels[0], str):
        raise ValueError(f"items has labels such as {labels[0]!r}, but like has {known[0]!r}")
    face = {item: i for i, item in enumerate(known)}
    return np.array([face.get(item, -1) for item in labels])
