"""The wrapper that makes a matrix routine a public building block."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxmix.numerics.precision import as_float, float64


def building_block(signature: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Compile a routine in float64 and broadcast it over leading axes.

    `signature` gives the shapes of the leading array arguments, as in `numpy.vectorize`. The other
    arguments are static. The families' wrapper, `_core.entry`, sits a layer above this package.
    """
    n_arrays = signature.split("->")[0].count("(")

    def decorate(routine: Callable[..., Any]) -> Callable[..., Any]:
        parameters = inspect.signature(routine)

        @functools.partial(jax.jit, static_argnums=1)
        def compiled(arrays: list[jax.Array], options: tuple[tuple[str, Any], ...]) -> Any:
            one = functools.partial(routine, **dict(options))
            with jax.numpy_rank_promotion("allow"):  # an argument may lack the batch axes
                return jnp.vectorize(one, signature=signature)(*arrays)

        @functools.wraps(routine)
        def call(*args: Any, **kwargs: Any) -> Any:
            arguments = tuple(parameters.bind(*args, **kwargs).arguments.items())
            with float64() as traced:
                arrays = {
                    name: as_float(value, name, copy=False) for name, value in arguments[:n_arrays]
                }
                for name, values in arrays.items():
                    if not traced and not np.isfinite(values).all():
                        index = np.argwhere(~np.isfinite(values))[0].tolist()
                        raise ValueError(f"{name} must be finite, but is not at index {index}")
                result = compiled(list(arrays.values()), arguments[n_arrays:])
                return result if traced else jax.device_get(result)

        return call

    return decorate
