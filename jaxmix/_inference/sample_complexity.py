"""How many units an estimator needs: search over m, then fit the chance of success near the end."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from scipy import optimize, special

from jaxmix._core import batching
from jaxmix._core.display import shown
from jaxmix._core.faults import check_level, check_size
from jaxmix._core.keys import Key
from jaxmix._core.program import batch_shape, split
from jaxmix._core.progress import progress_bar
from jaxmix._core.results import Fit
from jaxmix._core.sizing import MEMORY_BUDGET, n_bytes
from jaxmix._inference import pages
from jaxmix._inference.replicates import Estimator, replicate, summary
from jaxmix._inference.simulate import Truth, draw_from_truth, family_of
from jaxmix.numerics.precision import float64

Error = Callable[[Any, Any], Any]

MAX_M = 10**12
_DATA_BUDGET = MEMORY_BUDGET // 64  # a fit holds several arrays as large as its data, on each core
_Z = 2.2  # a 95% interval: 1.96 covers less, since the search stops when it looks narrow


class Range(NamedTuple):
    low: float
    high: float


class Curve(NamedTuple):
    """What was measured, at each m in ascending order."""

    m: np.ndarray
    n_replicates: np.ndarray
    probability: np.ndarray
    """The share of replicates whose error was at most the accuracy."""
    error: np.ndarray
    """The accuracy that was met with the probability asked for."""
    failures: np.ndarray
    """Replicates with no estimate. They count as misses."""


@shown(pages.sample_complexity)
class SampleComplexity(NamedTuple):
    m: float
    """An integer, or infinity where the accuracy was not reached."""
    confidence_interval: Range
    reached: bool
    curve: Curve
    message: str
    accuracy: float
    probability: float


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
        call = split(draw_from_truth, {"key": key, "truth": truth, "plan": plan(m)})
        return sum(map(n_bytes, jax.tree.leaves(batching.result_shapes(call)[0])))

    m = 16
    while m < MAX_M and size(2 * m) <= _DATA_BUDGET:
        m *= 2
    return min(m, MAX_M)


def _curve(errors: dict[int, np.ndarray], accuracy: float, probability: float) -> Curve:
    def point(m: int) -> tuple[Any, ...]:
        failed = np.isnan(errors[m])
        met = np.quantile(np.where(failed, np.inf, errors[m]), probability, method="inverted_cdf")
        return m, len(failed), np.mean(errors[m] <= accuracy), met, failed.sum()

    return Curve(*map(np.array, zip(*map(point, sorted(errors)), strict=True)))


def _probit(curve: Curve, probability: float, sizes: list[int]) -> tuple[float, Range, float]:
    """Fit P = Φ(Φ⁻¹(probability) + slope × log(m / crossing)) around `sizes`, with slope > 0.

    Returns the crossing, its profile-likelihood interval and the slope. A grid has no trouble with
    a curve that is flat or a cliff, where Newton's method has.
    """
    near = (curve.m >= sizes[0] * (sizes[0] / sizes[1]) ** 0.5) & (
        curve.m <= sizes[-1] * (sizes[-1] / sizes[-2]) ** 0.5
    )
    hits = (curve.n_replicates * curve.probability)[near]
    crossings = math.sqrt(sizes[0] * sizes[-1]) * np.exp(np.linspace(-0.9, 0.9, 451))
    slopes = np.geomspace(0.02, 500, 64)
    offsets = np.log(curve.m[near] / crossings[:, None])
    z = special.ndtri(probability) + slopes[:, None, None] * offsets
    fit = special.log_ndtr(z) @ hits + special.log_ndtr(-z) @ (curve.n_replicates[near] - hits)
    slope, best = np.unravel_index(fit.argmax(), fit.shape)
    likely = fit.max(axis=0) >= fit.max() - _Z**2 / 2
    low = 1 if likely[0] else math.ceil(crossings[likely.argmax() - 1])
    high = math.inf if likely[-1] else math.ceil(crossings[-likely[::-1].argmax()])
    return math.ceil(crossings[best]), Range(low, high), float(slopes[slope])


def _not_reached(curve: Curve, accuracy: float, probability: float) -> SampleComplexity:
    m, n_replicates, share, error, failures = (column[-1] for column in curve)
    cause = f"{failures:,} of {n_replicates:,} fits fail" if failures else f"it is {error:.3g}"
    message = (
        f"not reached: at the limit of m = {m:,}, the error is at most {accuracy:g} "
        f"in {share:.0%} of replicates; {cause}"
    )
    return SampleComplexity(
        math.inf, Range(int(m), math.inf), False, curve, message, accuracy, probability
    )


def _search(
    measure: Callable[[int, int], np.ndarray],
    accuracy: float,
    probability: float,
    precision: float,
    first: int,
    limit: int,
    budget: int,
) -> SampleComplexity:
    """Bracket the crossing with a few replicates at each m, then spend more and more around it."""
    errors: dict[int, np.ndarray] = {}

    def extend(sizes: list[int], count: int) -> Curve:
        for m in sizes:
            errors[m] = np.append(errors.get(m, []), measure(m, count))
        return _curve(errors, accuracy, probability)

    few = count = math.ceil(6 / min(probability, 1 - probability))
    width, was_precise = 0.25, False
    curve = extend([first], few)
    while True:
        rising = optimize.isotonic_regression(curve.probability, weights=curve.n_replicates).x
        above = int(np.searchsorted(rising, probability))
        spent = curve.n_replicates.sum() >= budget
        if above in (0, len(rising)):
            end = -1 if above else 0
            m, seen = int(curve.m[end]), int(curve.n_replicates[end])
            noise = math.sqrt(probability * (1 - probability) / seen)
            if m != (limit if above else 1):
                # Errors usually fall as 1/√m. A plateau may end, so only the limit stops us.
                ratio = np.clip(curve.error[end] / accuracy, 1 / 8, 8)
                step = max(ratio**2, 2) if above else min(ratio**2, 1 / 2)
                curve = extend([min(math.ceil(m * step), limit)], few)
            elif not spent and abs(curve.probability[end] - probability) < 3 * noise:
                curve = extend([m], seen)
            elif above:
                return _not_reached(curve, accuracy, probability)
            else:
                return SampleComplexity(
                    1, Range(1, 1), True, curve, "m = 1 is enough", accuracy, probability
                )
            continue

        pair = slice(above - 1, above + 1)
        centre = math.exp(np.interp(probability, rising[pair], np.log(curve.m[pair])))
        if curve.m[above] > 3 * curve.m[above - 1]:
            curve = extend([round(math.sqrt(curve.m[pair].prod(dtype=float)))], few)
            continue
        ends = math.floor(centre / math.exp(width)), math.ceil(centre * math.exp(width))
        sizes = sorted({min(max(m, 1), limit) for m in (*ends, round(centre))})
        curve = extend(sizes, count)
        crossing, interval, slope = _probit(curve, probability, sizes)
        margin = max(crossing - interval.low, interval.high - crossing)
        precise = margin <= max(precision * crossing, 1) and ends[0] <= crossing <= ends[1]
        if (precise and was_precise) or spent:  # once may be luck, with a slope that is too steep
            message = f"m = {crossing:,} (95% interval {interval.low:,} to {interval.high:,})"
            if not precise:
                message += "; the curve is too flat for the precision, so raise max_replicates"
            return SampleComplexity(crossing, interval, True, curve, message, accuracy, probability)
        width, count = float(np.clip(0.25 / slope, 0.03, 0.35)), math.ceil(1.4 * count)
        was_precise = precise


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
        vectorized: False runs an estimator that JAX cannot trace.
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

        return _search(measure, accuracy, probability, precision, first, limit, budget)
