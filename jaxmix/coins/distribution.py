"""`coins.fit_distribution`: any distribution of biases, with no number of types to choose."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import jax.numpy as jnp
from jax import Array

from jaxmix._core.entry import check_data, entry
from jaxmix._core.faults import STOPPING, Fault, check_choice, check_size, faulty, stopping_faults
from jaxmix._core.results import Fit, Status, fail
from jaxmix.coins.cells import Cells
from jaxmix.coins.data import Design, Histogram
from jaxmix.coins.grid import Axis, mean_log_likelihood
from jaxmix.coins.least_squares import least_squares
from jaxmix.coins.likelihood import log_coefficients
from jaxmix.coins.mixture import Mixture
from jaxmix.coins.npmle import npmle, sharpen
from jaxmix.coins.population import PILOT_TOLERANCE, fit_prior, sketched, whole_population
from jaxmix.numerics.gram import FEW_ROWS
from jaxmix.numerics.groups import in_groups

T = TypeVar("T")

MAX_POINTS = 2048
MAX_STEPS = 100
_SMALL_GROUP = 16
_UNIDENTIFIED = (
    "K tosses identify only K moments of a distribution of biases, so a bootstrap of its atoms has "
    "no valid interval. Use coins.bounds or coins.cdf_band, or pass a statistic of those moments."
)


def refuse_untossed(data: Histogram, **_: Any) -> None:
    if data.aperture == 0:
        raise ValueError("data must hold a coin that was tossed, but no coin was")


def where_tossed(solve: Callable[..., T], data: Histogram, *args: Any, size: int = 1) -> T:
    """`solve(data, *args)` for valid data, with `NOT_IDENTIFIED` where no coin was tossed."""
    tossed = data.counts @ (data.tosses > 0) > 0
    result = in_groups(solve, tossed & ~faulty(data.faults()), data, *args, size=size)
    return fail(result, ~tossed, Status.NOT_IDENTIFIED)


def attainable_tolerance(tolerance: Any, m: Array) -> Array:
    """With very many coins, rounding in the likelihood itself is the limit."""
    return jnp.maximum(tolerance, 1e-10 * m)


def _fit(
    data: Histogram, tolerance: Array, max_steps: Array, method: str, n_points: int, design: Design
) -> Fit[Mixture]:
    cells, m = Cells.of(data), data.nominal_m
    axis, tolerance = Axis.following(cells), attainable_tolerance(tolerance, m)
    if method == "least_squares":
        biases = axis.biases(jnp.linspace(0, 1, n_points))
        optimum = least_squares(biases, data, max_steps)
        mixture = Mixture.unchecked(weights=optimum.weights, biases=biases)
        value = mean_log_likelihood(optimum.weights, biases, cells)
        converged, diagnostics = optimum.gap < 1e-10, {"gap": optimum.gap, "steps": optimum.steps}
    elif method == "npmle":
        best = sharpen(npmle(axis, cells, m, n_points, tolerance, max_steps), cells, m, tolerance)
        mixture, value = Mixture.unchecked(weights=best.weights, biases=best.biases), best.value
        converged, diagnostics = best.gap <= tolerance, {"gap": best.gap, "steps": best.steps}
    else:
        sketch, drift = sketched(cells, m, design)
        shared = fit_prior(sketch, n_points, tolerance, max_steps)
        mixture, value = whole_population(shared, drift, cells, design)
        converged, diagnostics = shared.converged, shared.diagnostics

    status = jnp.where(converged, Status.OK, Status.NOT_CONVERGED).astype(jnp.int32)
    total = data.m * value + log_coefficients(data)
    return Fit(mixture.ordered(), total, status, diagnostics, _UNIDENTIFIED)


def _faults(data: Histogram, method: str, **options: Any) -> Iterator[Fault]:
    yield from stopping_faults(**options)
    if method == "adaptive":
        yield from data.unit_faults()


def group_size(n_rows: int) -> int:
    return _SMALL_GROUP if n_rows <= FEW_ROWS else 1


@entry(arrays=STOPPING, faults=_faults, refuse=refuse_untossed)
def _fit_distribution(
    data: Histogram, method: str, n_points: int, design: Design, tolerance: Any, max_steps: Any
) -> Fit[Mixture]:
    solve = functools.partial(_fit, method=method, n_points=n_points, design=design)
    size = 1 if method == "least_squares" else group_size(data.n_rows)
    return where_tossed(solve, data, tolerance, max_steps, size=size)


def default_points(data: Histogram) -> int:
    """More possible outcomes allow more atoms, and each atom needs a few points."""
    outcomes = data.most_outcomes
    return 64 if outcomes <= FEW_ROWS else 128 if outcomes <= 2048 else 384


def fit_distribution(
    data: Histogram,
    *,
    method: str = "adaptive",
    n_points: int | None = None,
    tolerance: Any = None,
    max_steps: Any = MAX_STEPS,
) -> Fit[Mixture]:
    """Fit a distribution of biases of any shape, as a mixture with many atoms.

    K tosses identify only K moments of it. Use `bounds` for what the data can say of the rest.

    Args:
        data: a histogram, or a batch of them.
        method: `"adaptive"`, an average of smooth, spiky and mixed shapes; `"npmle"`, the
            distribution of highest likelihood; or `"least_squares"`, Theorem 1.2's program.
        n_points: the size of the grid, which follows the data: by default 64, 128 or 384, as
            more outcomes are possible.
        tolerance: the nats by which the NPMLE may fall short of the optimum: 0.01, or 2 where
            `"adaptive"` uses it as a pilot.
        max_steps: the most interior-point steps on one grid.
    """
    check_data(data, Histogram)
    check_choice("method", method, ["adaptive", "npmle", "least_squares"])
    if n_points is None:
        n_points = 128 if method == "least_squares" else default_points(data)
    if tolerance is None:
        tolerance = PILOT_TOLERANCE if method == "adaptive" else 0.01
    n_points = check_size("n_points", n_points, least=16, most=MAX_POINTS)
    design = data.design if method == "adaptive" else Design()
    return _fit_distribution(data, method, n_points, design, tolerance, max_steps)
