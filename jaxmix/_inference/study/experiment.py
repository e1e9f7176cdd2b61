"""The user's `run` as a study sees it: checked, flattened and known by its fingerprint."""

import dataclasses
import pickle
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmix._core.faults import check_size
from jaxmix._core.fingerprint import Fingerprint, fingerprint
from jaxmix._core.keys import Key
from jaxmix._core.tracing import trace
from jaxmix.numerics import forking
from jaxmix.numerics.precision import float64

Run = Callable[..., Mapping[str, Any]]

MAX_COLUMNS = 1000


@dataclasses.dataclass(frozen=True)
class Experiment:
    """`run` with its static values. It is known by what it computes, not by its identity.

    So a copy that arrives on a worker compiles nothing new, and a function whose globals have
    changed since the last study does not get that study's program.
    """

    run: Run = dataclasses.field(compare=False)
    static: dict[str, Any] = dataclasses.field(compare=False)
    identity: Fingerprint | None = None
    """None for host code."""
    host: object = None
    """Keeps programs with callbacks apart, since their fingerprints may agree."""

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker must load JAX arrays in float64, or else it would round them."""
        import cloudpickle

        return _loaded, (cloudpickle.dumps(vars(self)),)

    def __call__(self, key: Array, values: dict[str, Any]) -> dict[str, Any]:
        """The leaves of one replicate's result, by name."""
        result = self.run(key, **self.static, **values)
        if not isinstance(result, Mapping) or not jax.tree.leaves(dict(result)):
            raise ValueError(f'run must return a dict such as {{"error": ...}}, not {result!r}')
        named = {}
        for path, leaf in jax.tree.leaves_with_path(dict(result)):
            name = jax.tree_util.keystr(path, simple=True, separator="_")
            if name in named:
                raise ValueError(f"run returns two results called {name!r}")
            if isinstance(leaf, str | bytes) or jnp.iscomplexobj(leaf):
                raise ValueError(f"run must return real numbers, but {name!r} is {leaf!r}")
            named[name] = leaf
        check_size("the number of results", sum(map(np.size, named.values())), most=MAX_COLUMNS)
        return named

    def trace(self, key: Key, values: dict[str, Any]) -> Fingerprint:
        jaxpr, results = trace(lambda key, values: self(key.unwrap(), values), key, values)
        return fingerprint(jaxpr, sorted(results), str(jax.tree.structure(values)))


def _loaded(fields: bytes) -> Experiment:
    if forking.is_unusable():  # an error here would only kill the worker; `compute` gives it
        return Experiment(dict, {})
    with float64():
        return Experiment(**pickle.loads(fields))
