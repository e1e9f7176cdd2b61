"""How many components? BIC, and a sequence of parametric-bootstrap likelihood-ratio tests."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxmix._core.display import shown
from jaxmix._core.families import check_data
from jaxmix._core.faults import check_choice, check_level, check_size, raise_first
from jaxmix._core.results import Fit
from jaxmix._core.staging import is_ours
from jaxmix._inference import pages
from jaxmix._inference.replicates import (
    MAX_REPLICATES,
    as_fit,
    fitted,
    replicate,
)
from jaxmix.numerics.precision import float64, namespace

_TIE = 1e-3  # nats within which two solvers' answers count as equal


@shown(pages.selection)
class Selection(NamedTuple):
    """`k`, and on a last axis an entry for each k from 1 up."""

    k: Array
    log_likelihood: Array
    bic: Array
    """-2 log-likelihood + parameters × log m. Lower is better."""
    p_value: Array
    """Of k against k+1. NaN for the largest k, and where an earlier test has ended the sequence."""


def _draw_like(key: Array, data: Any, estimate: Any) -> tuple[Any, None]:
    return estimate.sample_like(key, data), None


def _gain(data: Any, fewer: Callable[[Any], Any], more: Callable[[Any], Any]) -> Fit[Any]:
    """The smaller fit, carrying the nats that the larger one gains in place of its likelihood."""
    small, large = (as_fit(estimator(data), data) for estimator in (fewer, more))
    return small.replace(log_likelihood=large.log_likelihood - small.log_likelihood)


def _likelihood(fit: Fit[Any], _: Any) -> Array:
    return fit.log_likelihood


def _until_refused(
    fit: Callable[..., Any], sizes: range, data: Any, padded: Any
) -> Iterator[Fit[Any]]:
    """`data.max_k` binds our estimators only. Past it, a user's says for itself where it ends."""
    for k in sizes:
        try:
            found = fitted(functools.partial(fit, k=k), data, padded)
        except ValueError:
            return
        if namespace(found) is np and np.isnan(found.log_likelihood).all():
            return
        yield found


def select_k(
    key: Any,
    data: Any,
    fit: Callable[..., Any],
    *,
    max_k: int,
    criterion: str = "test",
    level: float = 0.05,
    n_resamples: int = 199,
    batch: int | None = None,
    progress: bool = False,
) -> Selection:
    """Choose the number of components, up to `max_k` or the most that `fit` can identify.

    Args:
        key: a JAX key or an integer seed.
        data: a data set of any family, or a batch of them.
        fit: called as `fit(data, k=k)`, such as `coins.fit`.
        max_k: the most components to consider.
        criterion: `"test"` takes the first k that is not rejected in favour of k+1; `"bic"` takes
            the lowest BIC, and runs no test.
        level: the chance that a test rejects the true k.
        n_resamples: data sets drawn from each fit, for the law of its likelihood ratio.
        batch: replicates held at once; by default, as many as suit the device.
        progress: whether to show a bar on standard error.
    """
    check_data(data)
    check_choice("criterion", criterion, ["test", "bic"])
    check_level("level", level)
    max_k = check_size("max_k", max_k)
    count = check_size(
        "n_resamples", n_resamples, least=int(np.ceil(1 / level)) - 1, most=MAX_REPLICATES
    )
    with float64() as traced:
        xp = jax.numpy if traced else np
        sure = max_k
        if namespace(data) is np:
            raise_first([*data.faults(), *data.unit_faults()])
            sure = max(1, min(max_k, int(np.max(data.max_k))))
        padded = data if traced else data.padded(batched=True)
        fits = [fitted(functools.partial(fit, k=k), data, padded) for k in range(1, sure + 1)]
        if not is_ours(fit):
            fits += _until_refused(fit, range(sure + 1, max_k + 1), data, padded)
        estimators = [functools.partial(fit, k=k) for k in range(1, len(fits) + 1)]
        max_k = len(fits)
        likelihoods = xp.stack([x.log_likelihood for x in fits], -1)
        sizes = [x.diagnostics.get("n_parameters", x.mixture.n_parameters) for x in fits]
        bic = xp.stack([n * xp.log(xp.maximum(data.m, 1)) for n in sizes], -1) - 2 * likelihoods

        going = xp.full(data.batch_shape, criterion == "test")
        p_values = [xp.full(data.batch_shape, np.nan)] * max_k
        for k in range(1, max_k):
            if not traced and not going.any():
                break
            gains = replicate(
                key,
                _draw_like,
                {"data": padded, "estimate": fits[k - 1].mixture},
                functools.partial(_gain, fewer=estimators[k - 1], more=estimators[k]),
                _likelihood,
                count=count,
                trim=None,
                batch=batch,
                progress=progress,
            )
            observed = likelihoods[..., k] - likelihoods[..., k - 1]
            # A failed replicate counts as a large gain, which can only keep k small.
            p_value = (1 + xp.sum(~(gains < observed[None] - _TIE), 0)) / (1 + count)
            p_values[k - 1] = xp.where(going & ~xp.isnan(observed), p_value, np.nan)
            going = p_values[k - 1] <= level
        p_value = xp.stack(p_values, -1)
        passed = xp.sum(p_value <= level, -1)
        chosen = (
            passed if criterion == "test" else xp.argmin(xp.where(xp.isnan(bic), np.inf, bic), -1)
        )
        return Selection(xp.asarray(chosen + 1), likelihoods, bic, p_value)
