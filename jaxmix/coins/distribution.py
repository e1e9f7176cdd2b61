"""`coins.fit_distribution`: any distribution of biases, with no number of types to choose."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax.numpy as jnp
from jax import Array

from jaxmix._core.entry import check_data, entry
from jaxmix._core.faults import STOPPING, check_choice, check_size, faulty, stopping_faults
from jaxmix._core.results import Fit, Status, fail
from jaxmix.coins.adaptive import NEGLIGIBLE, average_of_shapes
from jaxmix.coins.cells import Cells
from jaxmix.coins.data import Histogram
from jaxmix.coins.grid import Axis, mean_log_likelihood
from jaxmix.coins.least_squares import least_squares
from jaxmix.coins.likelihood import log_coefficients
from jaxmix.coins.mixture import Mixture
from jaxmix.coins.npmle import npmle, sharpen
from jaxmix.numerics.gram import FEW_ROWS
from jaxmix.numerics.groups import in_groups

T = TypeVar("T")

MAX_POINTS = 2048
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


def _fit(
    data: Histogram, tolerance: Array, max_steps: Array, method: str, n_points: int
) -> Fit[Mixture]:
    cells = Cells.of(data)
    axis = Axis.following(cells)
    if method == "least_squares":
        biases = axis.biases(jnp.linspace(0, 1, n_points))
        optimum = least_squares(biases, data, max_steps)
        weights, value = optimum.weights, mean_log_likelihood(optimum.weights, biases, cells)
        converged, diagnostics = optimum.gap < 1e-10, {"gap": optimum.gap, "steps": optimum.steps}
    else:
        # With very many coins, rounding in the likelihood itself is the limit.
        tolerance = jnp.maximum(tolerance, 1e-10 * data.m)
        pilot = npmle(axis, cells, data.m, n_points, tolerance, max_steps, loose=method != "npmle")
        if method == "npmle":
            pilot = sharpen(pilot, cells, data.m, tolerance)
        weights, biases, value = pilot.weights, pilot.biases, pilot.value
        converged, diagnostics = pilot.gap <= tolerance, {"gap": pilot.gap, "steps": pilot.steps}
    if method == "adaptive":
        weights, biases, value, tilted, fallback = average_of_shapes(pilot, axis, cells, data.m)
        converged = converged | (fallback < NEGLIGIBLE)
        diagnostics = {
            "tilted_share": tilted,
            "npmle_share": fallback,
            "npmle_gain": data.m * (pilot.value - value),
        }

    mixture = Mixture.unchecked(weights=weights, biases=biases).ordered()
    status = jnp.where(converged, Status.OK, Status.NOT_CONVERGED).astype(jnp.int32)
    return Fit(mixture, data.m * value + log_coefficients(data), status, diagnostics, _UNIDENTIFIED)


@entry(arrays=STOPPING, faults=stopping_faults, refuse=refuse_untossed)
def _fit_distribution(
    data: Histogram, method: str, n_points: int, tolerance: Any, max_steps: Any
) -> Fit[Mixture]:
    solve = functools.partial(_fit, method=method, n_points=n_points)
    size = _SMALL_GROUP if data.n_rows <= FEW_ROWS and method != "least_squares" else 1
    return where_tossed(solve, data, tolerance, max_steps, size=size)


def _default_points(data: Histogram) -> int:
    """More possible outcomes allow more atoms, and each atom needs a few points."""
    outcomes = data.most_outcomes
    return 64 if outcomes <= FEW_ROWS else 128 if outcomes <= 2048 else 384


def fit_distribution(
    data: Histogram,
    *,
    method: str = "adaptive",
    n_points: int | None = None,
    tolerance: Any = None,
    max_steps: Any = 100,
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
    check_data(data)
    check_choice("method", method, ["adaptive", "npmle", "least_squares"])
    if n_points is None:
        n_points = 128 if method == "least_squares" else _default_points(data)
    if tolerance is None:  # as a pilot, the NPMLE need only be as close as its own noise
        tolerance = 2.0 if method == "adaptive" else 0.01
    n_points = check_size("n_points", n_points, least=16, most=MAX_POINTS)
    return _fit_distribution(data, method, n_points, tolerance, max_steps)
