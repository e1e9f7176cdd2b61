"""Fit many data sets drawn from a known truth."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
from jax import Array

from jaxmix._core.display import shown
from jaxmix._core.faults import check_size
from jaxmix._core.mixture import BaseMixture, Plan
from jaxmix._core.results import Fit
from jaxmix._core.tracing import trace
from jaxmix._inference import pages
from jaxmix._inference.replicates import MAX_REPLICATES, Estimator, Statistic, replicate, summary
from jaxmix.numerics.precision import float64

Truth = BaseMixture[Any] | Callable[[Array], BaseMixture[Any]]


@shown(pages.simulation)
class Simulation(NamedTuple):
    """One entry for each replicate, on the first axis."""

    errors: Array
    """The distance from each fit to its truth."""
    values: Any
    """The statistic, or else the fitted mixture aligned to the truth."""
    log_likelihood: Array
    status: Array
    truths: Any
    """Each replicate's truth where they are random, else None."""


def family_of(truth: Truth) -> type[BaseMixture[Any]]:
    example = trace(truth, jax.random.key(0))[1] if callable(truth) else truth
    if not isinstance(example, BaseMixture):
        raise ValueError(
            "truth must be a mixture or a function from a key to one, "
            f"but gives a {type(example).__name__}"
        )
    return type(example)


def draw_from_truth(key: Array, truth: Truth, plan: Plan[Any]) -> tuple[Any, Any]:
    if callable(truth):
        truth_key, key = jax.random.split(key)
        truth = truth(truth_key)
    return plan.draw(key, truth), truth


def _report(fit: Fit[Any], truth: Any, statistic: Statistic | None, random: bool) -> Simulation:
    return Simulation(
        fit.mixture.distance(truth),
        summary(fit.mixture, truth, statistic),
        fit.log_likelihood,
        fit.status,
        truth if random else None,
    )


def simulate(
    key: Any,
    truth: Truth,
    estimator: Estimator,
    statistic: Statistic | None = None,
    *,
    m: Any,
    aperture: Any = None,
    n_replicates: int = 1000,
    vectorized: bool = True,
    batch: int | None = None,
    progress: bool = False,
) -> Simulation:
    """Draw `n_replicates` data sets of m units from `truth`, and fit each.

    Args:
        key: a JAX key or an integer seed. The same key gives every estimator the same data sets.
        truth: a mixture, or a function from a key to one for a new truth in each replicate.
        estimator: maps a data set to a `Fit` or a mixture.
        statistic: maps the fitted mixture, aligned to the truth, to the values to keep.
        m: the units in each data set.
        aperture: observations of each unit, or `{observations: share of units}`.
        n_replicates: the number of data sets.
        vectorized: False runs an estimator that JAX cannot trace, on the same data sets.
        batch: replicates held at once; by default, as many as suit the device.
        progress: whether to show a bar on standard error.
    """
    count = check_size("n_replicates", n_replicates, most=MAX_REPLICATES)
    with float64():
        plan = family_of(truth).plan(m, aperture)
        result: Simulation = replicate(
            key,
            draw_from_truth,
            {"truth": truth, "plan": plan},
            estimator,
            functools.partial(_report, statistic=statistic, random=callable(truth)),
            count=count,
            trim=None if vectorized else plan.trimmed,
            batch=batch,
            progress=progress,
        )
    return result
