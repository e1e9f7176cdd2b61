"""Random keys as records, so that they batch like any other argument."""

import numbers
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmix._core.records import Record, array, static
from jaxmix.numerics.precision import is_concrete


class Key(Record):
    """The key `fold_in(base, stream)`, or the base key itself where `stream` is None."""

    words: Array = array(1)
    stream: Array | None = array(0)
    algorithm: Any = static()

    @classmethod
    def read(cls, key: Any, batch: tuple[int, ...] = ()) -> "Key":
        """Read a JAX key or an integer seed. A lone key gives each member of `batch` a stream."""
        if isinstance(key, Key):
            return key
        if isinstance(key, numbers.Integral) and not isinstance(key, bool):
            if not -(2**63) <= int(key) < 2**63:
                raise ValueError(f"key must be a seed that fits in 64 bits, not {key}")
            key = np.int64(key)
        dtype = getattr(key, "dtype", np.dtype(object))
        if not jnp.issubdtype(dtype, jax.dtypes.prng_key):
            if not jnp.issubdtype(dtype, jnp.integer):
                raise ValueError(f"key must be a JAX key or an integer seed, not {key!r}")
            key = jax.random.wrap_key_data(key) if key.ndim else jax.random.key(key)
        words: Any = jax.random.key_data(key)
        stream: Any = None
        if batch and not key.ndim:
            stream = np.arange(np.prod(batch), dtype=np.uint32).reshape(batch)
        words = np.asarray(words) if is_concrete(words) else words
        return cls(words, stream, jax.random.key_impl(key))

    def unwrap(self) -> Array:
        key: Array = jax.random.wrap_key_data(self.words, impl=self.algorithm)
        return key if self.stream is None else jax.random.fold_in(key, self.stream)
