"""How many units an estimator needs: its errors at each m that the search asks for."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxmix._core import batching
from jaxmix._core.faults import check_level, check_size
from jaxmix._core.keys import Key
from jaxmix._core.program import batch_shape
from jaxmix._core.progress import progress_bar
from jaxmix._core.results import Fit
from jaxmix._core.sizing import MEMORY_BUDGET, n_bytes
from jaxmix._core.staging import prepare
from jaxmix._inference.crossing import SampleComplexity, search
from jaxmix._inference.replicates import Estimator, replicate, summary
from jaxmix._inference.simulate import Truth, draw_from_truth, family_of
from jaxmix.numerics.precision import float64

Error = Callable[[Any, Any], Any]

MAX_M = 10**12
_DATA_BUDGET = MEMORY_BUDGET // 64  # a fit holds several arrays as large as its data, on each core


def _error(fit: Fit[Any], truth: Any, error: Error | None) -> Array:
    if error is None:
        value: Array = fit.mixture.distance(truth)
    else:
        value = summary(fit.mixture, truth, lambda aligned: error(aligned, truth))
    if getattr(value, "shape", None) != ():
        raise ValueError("error must map an estimate and the truth to one number")
    return value


def _largest_m(key: Key, truth: Truth, plan: Callable[[Any], Any]) -> int:
    """The most units whose data set stays within the memory budget."""

    def size(m: int) -> int:
        call = prepare(draw_from_truth, {"key": key, "truth": truth, "plan": plan(m)})
        return sum(map(n_bytes, jax.tree.leaves(batching.result_shapes(call)[0])))

    m = 16
    while m < MAX_M and size(2 * m) <= _DATA_BUDGET:
        m *= 2
    return min(m, MAX_M)


def sample_complexity(
    key: Any,
    truth: Truth,
    estimator: Estimator,
    *,
    accuracy: float,
    probability: float = 0.9,
    aperture: Any = None,
    error: Error | None = None,
    precision: float = 0.1,
    initial_m: int = 256,
    max_m: int | None = None,
    max_replicates: int = 100_000,
    vectorized: bool = True,
    batch: int | None = None,
    progress: bool = False,
) -> SampleComplexity:
    """The m at which the error is at most `accuracy` with the given probability.

    Args:
        key: a JAX key or an integer seed.
        truth: a mixture, or a function from a key to one for a new truth in each replicate.
        estimator: maps a data set to a `Fit` or a mixture. A failed fit counts as a miss.
        accuracy: the error to stay within.
        probability: how often to stay within it.
        aperture: observations of each unit, or `{observations: share of units}`.
        error: maps the aligned estimate and the truth to a number; by default, their distance.
        precision: the search ends once the 95% interval lies within this share of m.
        initial_m: where to begin. Every smaller m shares its compilation, so guess high.
        max_m: where to give up; by default 10^12, or less if a data set would pass 64 MiB.
        max_replicates: the search ends soon after this many fits, with the interval that it has.
        vectorized: False runs an estimator that JAX cannot trace. `error` is traced even then.
        batch: replicates held at once; by default, as many as suit the device.
        progress: whether to show a bar on standard error, against `max_replicates`.
    """
    if not 0 < accuracy < math.inf:
        raise ValueError(f"accuracy must be positive and finite, not {accuracy!r}")
    check_level("probability", probability)
    if not 0.01 <= precision < 1:
        raise ValueError(f"precision must be at least 0.01 and below 1, not {precision!r}")
    budget = check_size("max_replicates", max_replicates)
    if (rarest := min(probability, 1 - probability)) * budget < 100:
        raise ValueError(
            f"probability={probability} needs max_replicates of at least {round(100 / rarest):,}"
        )
    with float64() as traced, progress_bar(budget, progress) as advance:
        if traced:
            raise ValueError("sample_complexity searches on the host, so it cannot be traced")
        root, plan = Key.read(key), functools.partial(family_of(truth).plan, aperture=aperture)
        if batch_shape({"key": root, "truth": truth}):
            raise ValueError("sample_complexity takes one key and one truth, not a batch")
        limit = _largest_m(root, truth, plan)
        if max_m is not None:
            limit = check_size("max_m", max_m, most=limit)
        first, stream = min(check_size("initial_m", initial_m), limit), root.unwrap()

        def measure(m: int, count: int) -> np.ndarray:
            nonlocal stream
            stream, fresh = jax.random.split(stream)
            # Shapes follow a plan's largest m, so that sizes within an octave share a compilation.
            own = plan([m, min(first << ((m - 1) // first).bit_length(), limit)])[0]
            errors: np.ndarray = replicate(
                fresh,
                draw_from_truth,
                {"truth": truth, "plan": own},
                estimator,
                functools.partial(_error, error=error),
                count=count,
                trim=None if vectorized else own.trimmed,
                batch=batch,
                progress=False,
            )
            advance(count)
            return errors

        return search(measure, accuracy, probability, precision, first, limit, budget)
