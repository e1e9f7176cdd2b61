"""Labels that are Python objects, as JSON. What JSON has no value for becomes `{kind: value}`."""

import datetime
import decimal
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np


def _encode(label: Any) -> Any:
    label = label.item() if isinstance(label, np.generic) else label
    if isinstance(label, str | int | float):
        return label
    for name, (kind, write, _) in _KINDS.items():
        if isinstance(label, kind):
            return {name: write(label)}
    return None


def _decode(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    ((name, content),) = value.items()
    return _KINDS[name][2](content)


# A datetime is also a date, so it comes first.
_KINDS: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "datetime": (datetime.datetime, lambda x: x.isoformat(), datetime.datetime.fromisoformat),
    "date": (datetime.date, lambda x: x.isoformat(), datetime.date.fromisoformat),
    "time": (datetime.time, lambda x: x.isoformat(), datetime.time.fromisoformat),
    "timedelta": (
        datetime.timedelta,
        lambda x: [x.days, x.seconds, x.microseconds],
        lambda x: datetime.timedelta(*x),
    ),
    "decimal": (decimal.Decimal, str, decimal.Decimal),
    "uuid": (uuid.UUID, str, uuid.UUID),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "tuple": (tuple, lambda x: list(map(_encode, x)), lambda x: tuple(map(_decode, x))),
}


def encoded(labels: np.ndarray, name: str) -> list[Any]:
    values = list(map(_encode, labels))
    for label, value in zip(labels, values, strict=True):
        if _decode(value) != label:
            raise ValueError(
                f"{name} has the label {label!r}, which cannot be saved exactly. Convert the "
                f"labels to text first, as in fit.replace({name}=fit.{name}.astype(str))."
            )
    return values


def decoded(values: list[Any]) -> np.ndarray:
    return np.fromiter(map(_decode, values), object, len(values))
