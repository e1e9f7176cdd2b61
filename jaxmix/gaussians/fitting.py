"""Fitting one or two Gaussians: the methods, and what they share."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxmix._core.entry import check_data, entry
from jaxmix._core.faults import Fault, check_choice, check_level, check_size
from jaxmix._core.results import Fit, Status, fail, fit_status
from jaxmix.gaussians.cloud import BLOCK, Cloud
from jaxmix.gaussians.data import MAX_K, Points
from jaxmix.gaussians.em import log_likelihood
from jaxmix.gaussians.isotropic import isotropic_position, one_gaussian
from jaxmix.gaussians.maximum import RESOLVED, Settings
from jaxmix.gaussians.mixture import Mixture, check_dimension, count_parameters
from jaxmix.gaussians.moments import fit_moments
from jaxmix.gaussians.outliers import Answer, fit_tame
from jaxmix.gaussians.projections import fit_projections
from jaxmix.numerics.devices import in_turn
from jaxmix.numerics.precision import is_concrete, tracing

METHODS = ("regularized", "mle", "moments", "projections")
COVARIANCES = ("full", "tied")

_FLOOR = 1e-10  # the climb subtracts sums of order 1, and needs six digits of what is left
_LEAST_MOMENT = 1e-15  # all that the moments resolve
_SIZES = (BLOCK, 2**14, 2**17, 2**19, 2**20)

ClosedForm = Callable[..., Mixture]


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
    floor: float | None = None,
    seed: int = 0,
) -> Fit[Mixture]:
    """Fit two Gaussians, however much they overlap; or with k=1, the mean and covariance.

    Args:
        data: from `points`, or a batch of such data sets.
        k: 1 or 2.
        method: `"regularized"` is `"mle"` with the covariances shrunk towards each other as far as
            the data allow, and wild points set aside. `"mle"` is the best local
            maximum of the likelihood. `"moments"` is Pearson's method along one direction, lifted
            to the others. `"projections"` is the algorithm of Kalai, Moitra and Valiant.
        covariance: `"full"`, or `"tied"` for one that both components share.
        init: two components to climb from, in place of the search for starts. The search still
            runs if they lead to no more than chance would give.
        tolerance: stop when a step promises to gain fewer nats than this, over all the data.
        max_steps: the most passes over the data in the last climb.
        floor: each covariance is at least this multiple of that of the data. By default only a
            component with no spread, as on tied values, is held up: to 1e-10.
        seed: picks the random direction of `"projections"`.

    >>> from jaxmix.gaussians import points
    >>> fit(points([1, 2, 3, 11, 12, 13]), method="mle").mixture.means.round(3)
    array([[ 2.],
           [12.]])
    """
    k = check_size("k", k, most=MAX_K)
    check_choice("method", method, METHODS)
    check_choice("covariance", covariance, COVARIANCES)
    if floor is not None:
        check_level("floor", floor)
    if not tolerance > 0:
        raise ValueError(f"tolerance must be positive, not {tolerance!r}")
    if init is not None and not (isinstance(init, Mixture) and init.k == k):
        raise ValueError(f"init must be a gaussians.Mixture with {k} components")
    if init is not None and method not in METHODS[:2]:
        raise ValueError(f"method={method!r} does not iterate, so it takes no init")

    tied = covariance == "tied"
    closed_forms: dict[str, ClosedForm] = {
        "moments": functools.partial(fit_moments, tied=tied),
        "projections": functools.partial(
            fit_projections, seed=check_size("seed", seed, least=0), tied=tied
        ),
    }
    steps = check_size("max_steps", max_steps)
    shrunk = method == "regularized" and not tied and k > 1
    closed_form = _fit_single if k == 1 else closed_forms.get(method)
    least = floor or (_LEAST_MOMENT if closed_form else _FLOOR)
    stopping = float(tolerance), steps, float(least), floor is None
    values = method == "regularized" and k > 1, shrunk, tied, *stopping
    settings = Settings._make(map(np.asarray, values))
    result = _fit(_widened(data), k, closed_form, init, settings)
    if is_concrete(result) and not np.ndim(result.status):
        _explain(data, k, result)
    return result.replace(unshrunk=_Unshrunk(stopping)) if shrunk else result


@dataclass(frozen=True)
class _Unshrunk:
    """The default with its covariances left free. Equal ones share a compilation."""

    stopping: tuple[float, int, float, bool]

    def __call__(self, data: Points) -> Fit[Mixture]:
        settings = Settings._make(map(np.asarray, (True, False, False, *self.stopping)))
        return _fit(_widened(data), MAX_K, None, None, settings)


def _widened(data: Points) -> Points:
    """Pad a single data set to one of very few sizes, since a fit skips blocks of padding."""
    check_data(data)
    if tracing() or data.batch_shape:
        return data
    return data.padded_to(next((rows for rows in _SIZES if rows >= data.n_rows), data.n_rows))


def _fit_single(cloud: Cloud, floor: Any) -> Mixture:
    return one_gaussian(cloud.dimension)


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


def _unit_faults(data: Points, settings: Settings, **_: Any) -> Iterator[Fault]:
    """The default weighs evidence, which takes the number of units. No other method does."""
    for fault in data.unit_faults():
        yield fault._replace(found=fault.found & settings.regularized)


@entry(faults=_unit_faults)
def _fit(
    data: Points, k: int, closed_form: ClosedForm | None, init: Mixture | None, settings: Settings
) -> Fit[Mixture]:
    if init is not None:
        check_dimension(init, "data", data)
    one = functools.partial(_fit_one, k, closed_form)
    # A large data set fills a core by itself, and then none has to wait for the slowest.
    return (in_turn(one) if data.n_rows > BLOCK else one)(data, init, settings)


def _fit_one(
    k: int, closed_form: ClosedForm | None, data: Points, init: Mixture | None, settings: Settings
) -> Fit[Mixture]:
    few, m = data.max_k < k, data.m
    if closed_form:
        answer = _in_closed_form(Cloud.of(data), closed_form, settings.floor, m)
    else:
        # Shares are counted in the least of them, so that "mle" ignores their scale.
        least = jnp.min(jnp.where(data.counts > 0, data.counts, jnp.inf))
        unit = jnp.where(
            settings.regularized, 1.0, jnp.minimum(jnp.maximum(least, m / RESOLVED), 1)
        )
        answer = fit_tame(Cloud.of(data.replace(counts=data.counts * ~few / unit)), init, settings)
        answer = answer._replace(log_likelihood=answer.log_likelihood * unit)

    mixture, total, converged, diagnostics = answer
    diagnostics["n_parameters"] = count_parameters(k, data.dimension, tied=settings.tied)
    result = Fit(mixture.in_order(), total, fit_status(mixture.weights, converged), diagnostics)
    return fail(result, few | (diagnostics["dependent_column"] >= 0), Status.NOT_IDENTIFIED)


def _in_closed_form(raw: Cloud, closed_form: ClosedForm, floor: Any, m: Any) -> Answer:
    position = isotropic_position(raw)
    cloud = position.apply(raw).stored()
    mixture = closed_form(cloud, floor=floor)
    total = log_likelihood(cloud, mixture) - m * position.log_volume
    diagnostics = {"dependent_column": position.dependent}
    return Answer(position.to_units(mixture), total, jnp.array(True), diagnostics)
