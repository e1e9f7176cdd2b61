"""Fitting one or two Gaussians: the methods, and what they share."""

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmix._core.entry import entry
from jaxmix._core.faults import check_choice, check_level, check_size
from jaxmix._core.results import Fit, Status, fail, fit_status
from jaxmix.gaussians import outliers
from jaxmix.gaussians.cloud import BLOCK, Cloud
from jaxmix.gaussians.data import MAX_K, Points
from jaxmix.gaussians.em import Prior, climb, log_likelihood, log_odds
from jaxmix.gaussians.isotropic import Position, isotropic_position, one_gaussian
from jaxmix.gaussians.mixture import Mixture, check_dimension, count_parameters
from jaxmix.gaussians.moments import fit_moments
from jaxmix.gaussians.projections import fit_projections
from jaxmix.gaussians.search import choose, on_all_data, search
from jaxmix.gaussians.shrinkage import BALANCE, shrink
from jaxmix.numerics.definite import in_turn
from jaxmix.numerics.precision import is_concrete
from jaxmix.numerics.quasi_newton import Stopping

METHODS = ("regularized", "mle", "moments", "projections")
COVARIANCES = ("full", "tied")


class DependentColumnError(ValueError):
    """The points lie in a plane, where no Gaussian has a density."""

    def __init__(self, column: int, constant: bool) -> None:
        super().__init__(column, constant)
        self.column = column
        self.cause = "is constant" if constant else "is a linear function of the columns before it"

    def __str__(self) -> str:
        return f"column {self.column} of x {self.cause}, so the points have no density: drop it"


def fit(
    data: Points,
    k: int = 2,
    method: str = "regularized",
    *,
    covariance: str = "full",
    init: Mixture | None = None,
    tolerance: float = 1e-4,
    max_steps: int = 1000,
    floor: float = 1e-10,
    seed: int = 0,
) -> Fit[Mixture]:
    """Fit two Gaussians, however much they overlap; or with k=1, the mean and covariance.

    Args:
        data: from `points`, or a batch of such data sets.
        k: 1 or 2.
        method: `"regularized"` is `"mle"` with the covariances shrunk towards each other as far as
            the data allow, and at most five wild points set aside. `"mle"` is the best local
            maximum of the likelihood. `"moments"` is Pearson's method along one direction, lifted
            to the others. `"projections"` is the algorithm of Kalai, Moitra and Valiant.
        covariance: `"full"`, or `"tied"` for one that both components share.
        init: two components to climb from, in place of the search for starts.
        tolerance: stop when a step promises to gain fewer nats than this, over all the data.
        max_steps: the most passes over the data in the last climb.
        floor: each covariance is at least this multiple of that of the data.
        seed: picks the random direction of `"projections"`.

    >>> from jaxmix.gaussians import points
    >>> fit(points([1, 2, 3, 11, 12, 13]), method="mle").mixture.means.round(3)
    array([[ 2.],
           [12.]])
    """
    k = check_size("k", k, most=MAX_K)
    check_choice("method", method, METHODS)
    check_choice("covariance", covariance, COVARIANCES)
    for name, value in [("tolerance", tolerance), ("floor", floor)]:
        if is_concrete(value):
            check_level(name, value)
    if is_concrete(max_steps):
        check_size("max_steps", max_steps)
    if init is not None and not (isinstance(init, Mixture) and init.k == k):
        raise ValueError(f"init must be a gaussians.Mixture with {k} components")
    if init is not None and method not in METHODS[:2]:
        raise ValueError(f"method={method!r} does not iterate, so it takes no init")

    seed = check_size("seed", seed, least=0) if method == "projections" else 0
    result = _fit(data, k, method, covariance == "tied", seed, init, tolerance, max_steps, floor)
    if is_concrete(result) and not np.ndim(result.status):
        _explain(data, k, result)
    return result


def _explain(data: Points, k: int, result: Fit[Mixture]) -> None:
    """Raise if one data set has no answer. Compiled code finds out, as a by-product."""
    if result.status != Status.NOT_IDENTIFIED:
        return
    if data.max_k < k:
        raise ValueError(
            f"k={k} in dimension {data.dimension} needs at least {data.dimension + k} points, "
            f"but the data have {data.m:g}. Each row of x must be one point."
        )
    column = int(result.diagnostics["dependent_column"])
    values = np.asarray(data.x)[np.asarray(data.counts) > 0, column]
    raise DependentColumnError(column, constant=values.min() == values.max())


@entry(arrays=["tolerance", "max_steps", "floor"])
def _fit(
    data: Points,
    k: int,
    method: str,
    tied: bool,
    seed: int,
    init: Mixture | None,
    tolerance: Any,
    max_steps: Any,
    floor: Any,
) -> Fit[Mixture]:
    if init is not None:
        check_dimension(init, "data", data)
    one = functools.partial(_fit_one, k=k, method=method, tied=tied, seed=seed)
    if data.n_rows > BLOCK:
        one = in_turn(one)  # each data set fills a core, and none waits for the slowest
    return one(data, init, tolerance, max_steps, floor)


def _fit_one(
    data: Points,
    init: Mixture | None,
    tolerance: Array,
    max_steps: Array,
    floor: Array,
    *,
    k: int,
    method: str,
    tied: bool,
    seed: int,
) -> Fit[Mixture]:
    raw = Cloud.of(data)
    regularized = method == "regularized" and k == 2
    position, peeled = outliers.peel(raw) if regularized else (isotropic_position(raw), None)
    cloud = position.apply(raw).stored()
    answerable = (position.dependent < 0) & (data.max_k >= k)

    converged: Array | bool = True
    diagnostics: dict[str, Array] = {}
    if k == 1:
        mixture = one_gaussian(data.dimension)
    elif method == "moments":
        mixture = fit_moments(cloud, tied=tied, floor=floor)
    elif method == "projections":
        mixture = fit_projections(cloud, seed=seed, tied=tied, floor=floor)
    else:
        mixture, converged, diagnostics = _fit_likelihood(
            cloud._replace(counts=cloud.counts * answerable),
            position,
            peeled,
            None if init is None else position.to_isotropic(init),
            tolerance,
            max_steps,
            floor,
            tied=tied,
        )

    total = log_likelihood(cloud, mixture) - data.m * position.log_volume
    mixture = position.to_units(mixture)
    mixture = mixture.ordered(*mixture.means.T, *mixture.covariances.diagonal(0, 1, 2).T)
    diagnostics["n_parameters"] = jnp.array(count_parameters(k, data.dimension, tied=tied))
    diagnostics["dependent_column"] = position.dependent
    result = Fit(mixture, total, fit_status(mixture.weights, converged), diagnostics)
    return fail(result, ~answerable, Status.NOT_IDENTIFIED)


def _fit_likelihood(
    cloud: Cloud,
    position: Position,
    peeled: Array | None,
    init: Mixture | None,
    tolerance: Array,
    max_steps: Array,
    floor: Array,
    *,
    tied: bool,
) -> tuple[Mixture, Array, dict[str, Array]]:
    m, d = cloud.counts.sum(), cloud.dimension
    balance = jnp.zeros(()) if peeled is None else BALANCE / m
    prior = Prior(floor, jnp.array(tied), balance, jnp.zeros(()), jnp.eye(d))
    kept = cloud if peeled is None else cloud._replace(counts=cloud.counts * ~peeled)
    peaks = search(kept, position, prior, init, tied=tied)
    start = choose(jnp.isfinite(peaks.full.value), peaks.full, peaks.tied)
    diagnostics = {}
    if peeled is not None:
        if not tied:
            start, prior, diagnostics["shrinkage"] = shrink(
                on_all_data(kept, peaks, prior), prior, m
            )
        aside = outliers.unexplained(cloud, start.mixture, peeled)
        kept = cloud._replace(counts=cloud.counts * ~aside)
        diagnostics["outliers"] = jnp.sum(cloud.counts * aside)
    stop = Stopping(tolerance / m, max_steps, jnp.array(-jnp.inf, float))
    peak = climb(kept, kept.totals(), log_odds(start.mixture), prior, stop, start.correction)
    return peak.mixture, peak.converged, {"steps": peak.steps, **diagnostics}
