"""Draw, fit and summarise many replicates: the loop under every kind of inference."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmix._core import batching
from jaxmix._core.faults import check_size
from jaxmix._core.keys import Key
from jaxmix._core.mixture import BaseMixture
from jaxmix._core.program import batch_shape
from jaxmix._core.progress import progress_bar
from jaxmix._core.records import Record, array
from jaxmix._core.results import Fit, Status, fail
from jaxmix._core.staging import is_ours, prepare
from jaxmix.numerics.precision import namespace, tracing

Estimator = Callable[[Any], Any]
Statistic = Callable[[Any], Any]

MAX_REPLICATES = 2**28
_HOST_BATCH = 64


class Numbers(Record):
    """Replicates count from 1, so that the zeros which pad a chunk can be told apart."""

    number: Array = array(0)

    @classmethod
    def span(cls, start: int, stop: int, n_inner_axes: int = 0) -> "Numbers":
        numbers: Any = np.arange(start + 1, stop + 1, dtype=np.uint32)
        return cls(numbers.reshape(-1, *[1] * n_inner_axes))


def evaluate(
    function: Callable[..., Any],
    *,
    batch: int | None = None,
    progress: bool = False,
    **arguments: Any,
) -> Any:
    """`function(**arguments)` over the batch that the records among them form."""
    call = prepare(function, arguments)
    if tracing():
        return batching.run_traced(call, batch or batching.default_batch(call))
    return batching.run_direct(call, batch, progress)


def as_fit(result: Any, data: Any) -> Fit[Any]:
    """An estimator's result as a `Fit`, under a trace. A bare mixture with a NaN has failed."""
    if isinstance(result, Fit):
        return result
    if not isinstance(result, BaseMixture):
        raise ValueError(f"estimator must return a Fit or a mixture, not a {type(result).__name__}")
    broken = jnp.any(jnp.stack([jnp.isnan(leaf).any() for leaf in jax.tree.leaves(result)]))
    fit = Fit(result, result.log_likelihood(data), jnp.int32(Status.OK), {})
    return fail(fit, broken, Status.NOT_CONVERGED)


def summary(mixture: Any, reference: Any, statistic: Statistic | None) -> Any:
    """The statistic of a mixture that is aligned to `reference`; NaN if the fit failed."""
    aligned = mixture.align(reference) if type(mixture) is type(reference) else mixture
    if statistic is None:
        return aligned
    values = jax.tree.map(lambda x: jnp.asarray(x, float), statistic(aligned))
    return fail(values, jnp.isnan(mixture.weights).any(), Status.INVALID_DATA)


def _draw(key: Array, numbers: Numbers, draw: Callable[..., Any], **given: Any) -> tuple[Any, Any]:
    data, reference = draw(jax.random.fold_in(key, numbers.number - np.uint32(1)), **given)
    return data.replace(counts=jnp.where(numbers.number > 0, data.counts, 0.0)), reference


def _replicate(estimator: Estimator, report: Callable[..., Any], **drawing: Any) -> Any:
    data, reference = _draw(**drawing)
    return _report(estimator(data), data, reference, report)


def _report(result: Any, data: Any, reference: Any, report: Callable[..., Any]) -> Any:
    return report(as_fit(result, data), reference)


def on_host(estimator: Estimator, data: Any) -> Any:
    """Call an untraceable estimator on each data set of a batch. One that raises has failed."""
    if not data.batch_shape:
        return estimator(data)
    results: list[Any] = []
    for index in np.ndindex(data.batch_shape):
        try:
            results.append(estimator(data[index]))
        except (ValueError, ArithmeticError) as error:
            results.append(error)
    model = next((result for result in results if not isinstance(result, Exception)), None)
    if model is None:
        raise results[0]
    failed = jax.tree.map(np.asarray, fail(model, True, Status.NOT_CONVERGED))
    results = [failed if isinstance(result, Exception) else result for result in results]
    return jax.tree.map(lambda *xs: np.reshape(xs, data.batch_shape + np.shape(xs[0])), *results)


def _estimate(data: Any, estimator: Estimator) -> Fit[Any]:
    return as_fit(estimator(data), data)


def fitted(estimator: Estimator, data: Any, padded: Any, *, vectorized: bool = True) -> Fit[Any]:
    """The fit to the data themselves; `padded` is the copy that replicates are made from."""
    if is_ours(estimator) and not tracing() and not data.batch_shape:
        # The caller has most likely made this call before, and then it compiles nothing.
        result = estimator(data)
        if isinstance(result, Fit):
            return result.replace(groups=None, items=None)
    fit: Fit[Any] = (
        evaluate(_estimate, data=padded, estimator=estimator)
        if vectorized
        else evaluate(as_fit, result=on_host(estimator, data), data=padded)
    )
    if not tracing() and not data.batch_shape and np.isnan(fit.log_likelihood):
        estimator(data)  # a direct call raises with the reason
    return fit


def replicate(
    key: Any,
    draw: Callable[..., tuple[Any, Any]],
    given: dict[str, Any],
    estimator: Estimator,
    report: Callable[[Fit[Any], Any], Any],
    *,
    count: int,
    trim: Callable[[Any], Any] | None,
    batch: int | None,
    progress: bool,
) -> Any:
    """`report(fit, reference)` for `count` replicates, stacked on a new first axis.

    Replicate i fits the data of `data, reference = draw(fold_in(key, i), **given)`. With `trim`,
    the estimator runs on the host, on `trim(data)`.
    """
    if batch is not None:
        batch = check_size("batch", batch, most=2**24)
    shape = batch_shape(given)
    drawing: dict[str, Any] = {"key": Key.read(key, shape), "draw": draw, **given}
    n_axes = len(batch_shape(drawing))
    if trim is None:
        return evaluate(
            _replicate,
            batch=batch,
            progress=progress,
            numbers=Numbers.span(0, count, n_axes),
            estimator=estimator,
            report=report,
            **drawing,
        )

    if tracing():
        raise ValueError(
            "vectorized=False runs on the host, so it cannot be used under jit or vmap"
        )
    one = prepare(_draw, {"numbers": Numbers.span(0, 1, n_axes), **drawing})
    step = batch or min(_HOST_BATCH, batching.default_batch(one))
    parts = []
    with progress_bar(count, progress) as advance:
        for start in range(0, count, step):
            numbers = Numbers.span(start, min(start + step, count), n_axes)
            data, reference = evaluate(_draw, batch=step, numbers=numbers, **drawing)
            results = on_host(estimator, trim(data))
            parts.append(
                evaluate(
                    _report,
                    batch=step,
                    result=results,
                    data=data,
                    reference=reference,
                    report=report,
                )
            )
            advance(len(numbers.number))
    return jax.tree.map(lambda *xs: namespace(xs).concatenate(xs), *parts)
