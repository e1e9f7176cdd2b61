"""A digest of what a traced program computes: its operations, their wiring and its constants.

Printed programs will not do, since they leave out constants and hold addresses and names.
"""

import functools
import hashlib
import re
import weakref
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal, jaxprs_in_params

from jaxmix._core.display import one_line
from jaxmix._core.records import Record


class Fingerprint(NamedTuple):
    digest: str
    calls_host: bool
    """Whether a callback runs code that the digest cannot see."""


# The library's own estimators are traced once and are large, so each is read once too.
_KNOWN: weakref.WeakKeyDictionary[Jaxpr, Fingerprint] = weakref.WeakKeyDictionary()
_FUNCTIONS: weakref.WeakKeyDictionary[Jaxpr, Any] = weakref.WeakKeyDictionary()


def describe(value: Any) -> str:
    """A name that is the same in every process."""
    if isinstance(value, functools.partial):
        given = [*map(describe, value.args)]
        given += [f"{name}={describe(x)}" for name, x in sorted(value.keywords.items())]
        return f"{describe(value.func)}({', '.join(given)})"
    if isinstance(value, Record):
        return one_line(value)
    return getattr(value, "__name__", None) or re.sub(r" at 0x\w+", "", repr(value))


def functions_in(jaxpr: Jaxpr) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """The Python functions that no digest can read: callbacks, and rules for transformations."""
    if jaxpr not in _FUNCTIONS:
        callbacks: list[Any] = []
        rules: list[Any] = []
        for step in jaxpr.eqns:
            if step.primitive.name.startswith("custom_"):
                rules.append(step.params)
            else:
                callbacks += filter(callable, step.params.values())
            for inner in map(functions_in, jaxprs_in_params(step.params)):
                callbacks += inner[0]
                rules += inner[1]
        _FUNCTIONS[jaxpr] = tuple(callbacks), tuple(rules)
    return _FUNCTIONS[jaxpr]  # type: ignore[no-any-return]


def _wiring(jaxpr: Jaxpr) -> list[Any]:
    places: dict[Any, int] = {}

    def named(variables: Any) -> list[Any]:
        return [
            (np.asarray(x.val) if isinstance(x, Literal) else places.setdefault(x, len(places)))
            for x in variables
        ]

    inputs = [*jaxpr.constvars, *jaxpr.invars]
    steps: list[Any] = [named(inputs), [str(x.aval) for x in inputs]]
    for step in jaxpr.eqns:
        settings = {name: x for name, x in step.params.items() if name != "name"}
        steps += [step.primitive.name, settings, named(step.invars), named(step.outvars)]
    return [*steps, named(jaxpr.outvars)]


def fingerprint(*values: Any) -> Fingerprint:
    """Digest programs, arrays, plain values and containers of them."""
    digest, calls_host = hashlib.sha256(), False

    def read(value: Any) -> None:
        nonlocal calls_host
        if isinstance(value, int | str | None):
            digest.update(f"{value!r};".encode())
        elif isinstance(value, list | tuple):
            for item in (len(value), *value):
                read(item)
        elif isinstance(value, Mapping):
            read(sorted(value.items()))
        elif isinstance(value, Jaxpr):
            if value not in _KNOWN:
                inner = fingerprint(_wiring(value))
                host = any(x.primitive.name in ("pure_callback", "io_callback") for x in value.eqns)
                _KNOWN[value] = Fingerprint(inner.digest, inner.calls_host or host)
            read((_KNOWN[value].digest, getattr(value, "consts", ())))
            calls_host |= _KNOWN[value].calls_host
        elif isinstance(value, ClosedJaxpr):
            read((value.jaxpr, value.consts))
        elif hasattr(value, "__array__") and not isinstance(value, type):
            keys = jnp.issubdtype(value.dtype, jax.dtypes.prng_key)
            array = np.asarray(jax.random.key_data(value) if keys else value)
            read((array.dtype.str, array.shape))
            digest.update(array.tobytes())
        else:  # a function here is a rule for derivatives or batches, and changes no value
            rule = callable(value) and not isinstance(value, type)
            read(type(value).__name__ if rule else describe(value))

    read(values)
    return Fingerprint(digest.hexdigest()[:32], calls_host)
