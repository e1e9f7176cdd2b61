"""Where a noisy chance of success crosses a level: bracket it, then fit a probit curve near it."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy

from jaxmix._core.display import shown
from jaxmix._inference import pages

_Z = 2.2  # a 95% interval: 1.96 covers less, since the search stops when it looks narrow
_SURE = 3.0  # standard errors, for the best of many tests
_WIDEST = 0.2  # in log m; a curve that levels off bends too much for a probit over a wider window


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
    z = scipy.special.ndtri(probability) + slopes[:, None, None] * offsets
    misses = curve.n_replicates[near] - hits
    fit = scipy.special.log_ndtr(z) @ hits + scipy.special.log_ndtr(-z) @ misses
    slope, best = np.unravel_index(fit.argmax(), fit.shape)
    likely = fit.max(axis=0) >= fit.max() - _Z**2 / 2
    low = 1 if likely[0] else math.ceil(crossings[likely.argmax() - 1])
    high = math.inf if likely[-1] else math.ceil(crossings[-likely[::-1].argmax()])
    return math.ceil(crossings[best]), Range(low, high), float(slopes[slope])


def _is_passed(curve: Curve, probability: float) -> bool:
    """Whether the replicates from some m on succeed more often than chance would explain."""
    counts = np.cumsum(curve.n_replicates[::-1])
    hits = np.cumsum((curve.n_replicates * curve.probability)[::-1])
    noise = np.sqrt(counts * probability * (1 - probability))
    return bool(np.any(hits - counts * probability > _SURE * noise))


def _at_limit(curve: Curve, accuracy: float, probability: float) -> str:
    m, n_replicates, share, error, failures = (column[-1] for column in curve)
    cause = f"its {probability:g} quantile is {error:.4g}"
    return (
        f"at the limit of m = {m:,}, the error is at most {accuracy:g} in "
        f"{round(share * n_replicates):,} of {n_replicates:,} replicates; "
        + (f"{failures:,} of {n_replicates:,} fits fail" if failures else cause)
    )


def search(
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

    def answer(m: float, interval: Range, message: str) -> SampleComplexity:
        return SampleComplexity(m, interval, m < math.inf, curve, message, accuracy, probability)

    def not_reached(least: float, why: str) -> SampleComplexity:
        return answer(math.inf, Range(least, math.inf), f"not reached: {why}")

    few = count = math.ceil(6 / min(probability, 1 - probability))
    width, was_precise = _WIDEST, False
    curve = extend([first], few)
    while True:
        rising = scipy.optimize.isotonic_regression(curve.probability, weights=curve.n_replicates).x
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
                return not_reached(limit, _at_limit(curve, accuracy, probability))
            else:
                return answer(1, Range(1, 1), "m = 1 is enough")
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
        crossing = min(crossing, limit)
        margin = max(crossing - interval.low, interval.high - crossing)
        precise = margin <= max(precision * crossing, 1) and ends[0] <= crossing <= ends[1]
        if spent and interval.high > limit and not _is_passed(curve, probability):
            curve = extend([limit], 2 * few)  # the curve may only be slow
            if not _is_passed(curve, probability):
                why = f"the chance levels off too near {probability:g} to tell if it gets there"
                return not_reached(interval.low, why)
        if (precise and was_precise) or spent:  # once may be luck, with a slope that is too steep
            message = f"m = {crossing:,} (95% interval {interval.low:,} to {interval.high:,})"
            if not precise:
                message += "; the curve is too flat for the precision, so raise max_replicates"
            return answer(crossing, interval, message)
        width, count = float(np.clip(0.25 / slope, 0.03, _WIDEST)), math.ceil(1.4 * count)
        was_precise = precise
