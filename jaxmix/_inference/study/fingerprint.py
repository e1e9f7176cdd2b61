"""A digest of what a traced program computes: its operations, their wiring and its constants.

Printed programs will not do, since they leave out constants and hold addresses and names.
"""

import hashlib
import weakref
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal

from jaxmix._inference.study.design import describe


class Fingerprint(NamedTuple):
    digest: str
    calls_host: bool
    """Whether a callback runs code that the digest cannot see."""


# The library's own estimators are traced once and are large, so each is read once too.
_KNOWN: weakref.WeakKeyDictionary[Jaxpr, Fingerprint] = weakref.WeakKeyDictionary()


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
