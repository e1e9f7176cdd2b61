"""The one door for public functions: float64, batching, bad input and a single compilation."""

import functools
import inspect
from collections.abc import Callable, Collection, Iterator
from typing import Any, Literal, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxmix._core import batching
from jaxmix._core.families import check_data as check_data
from jaxmix._core.families import check_families, is_data
from jaxmix._core.faults import Fault, faulty, raise_first
from jaxmix._core.keys import Key
from jaxmix._core.program import batch_shape
from jaxmix._core.results import Fit, Status, fail
from jaxmix._core.staging import prepare
from jaxmix.numerics.precision import as_float, float64

R = TypeVar("R")


def entry(
    *,
    arrays: Collection[str] = (),
    faults: Callable[..., Iterator[Fault]] | None = None,
    refuse: Callable[..., None] | None = None,
    returns: Literal["summary", "rows", "data"] = "summary",
) -> Callable[[Callable[..., R]], Callable[..., R]]:
    """Make a public function of one that is traced, in float64, on a single member of a batch.

    Arguments that are records carry the batch, and one named `key` is a JAX key or a seed. Other
    NumPy and JAX arrays are shared by the batch, and everything else is static. Data and mixtures
    are held to the family that their annotations name.

    Args:
        arrays: arguments to read as float64 arrays even when they are numbers or lists.
        faults: given every argument by name, yields what is wrong with the `arrays`.
        refuse: given every argument by name, raises `ValueError` for a question that cannot be
            answered. Only a direct call on one data set asks it; the function itself must
            answer `NOT_IDENTIFIED`.
        returns: what to cut the data's padding from: nothing, the first axis of each array
            (`"rows"`), or a data set with the same rows.
    """

    def decorate(function: Callable[..., R]) -> Callable[..., R]:
        signature = inspect.signature(function)

        def all_faults(arguments: dict[str, Any]) -> Iterator[Fault]:
            for data in filter(is_data, arguments.values()):
                yield from data.faults()
            if faults:
                yield from faults(**arguments)

        @functools.wraps(function)
        def guarded(**arguments: Any) -> tuple[R, Any]:
            invalid = jnp.any(faulty(all_faults(arguments)))
            return fail(function(**arguments), invalid, Status.INVALID_DATA), invalid

        @functools.wraps(function)
        def public(*args: Any, **kwargs: Any) -> R:
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            arguments = bound.arguments
            check_families(function, arguments)
            with float64() as traced:
                for name in arrays:
                    if arguments[name] is not None:
                        arguments[name] = as_float(arguments[name], name, copy=False)
                if "key" in arguments:
                    arguments["key"] = Key.read(arguments["key"], batch_shape(arguments))
                if traced:
                    result: R = batching.run_traced(prepare(guarded, arguments))[0]
                    return result

                shape = batch_shape(arguments)
                if refuse and not shape:
                    raise_first(all_faults(arguments))
                    refuse(**arguments)
                padded = {
                    name: x.padded(batched=bool(shape)) if is_data(x) else x
                    for name, x in arguments.items()
                }
                result, invalid = batching.run_direct(prepare(guarded, padded))
            # Compiled code finds faults almost free of charge; the host only words the error.
            if np.any(invalid):
                raise_first(all_faults(arguments))
            data = next(filter(is_data, arguments.values()), None)
            return result if data is None else _as_given(result, data, returns, len(shape))

        return public

    return decorate


def _as_given(result: R, data: Any, returns: str, n_batch_axes: int) -> R:
    """Undo the padding of `data`, and give the result its labels."""
    finished: Any = result
    if returns == "rows":
        rows = (slice(None),) * n_batch_axes + (slice(data.n_rows),)
        finished = jax.tree.map(lambda x: x[rows], result)
    elif returns == "data":
        finished = finished.trimmed(data)
    elif isinstance(result, Fit):
        finished = result.replace(**{name: data.labels.get(name) for name in ("groups", "items")})
    return finished  # type: ignore[no-any-return]
