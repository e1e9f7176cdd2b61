"""Fit k dice: a spectral start, then a refinement."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix import coins
from jaxmix._core.entry import entry
from jaxmix._core.faults import STOPPING, check_choice, check_size, stopping_faults
from jaxmix._core.results import Fit, Status, fail, fit_status
from jaxmix._core.sizing import bucket
from jaxmix.dice.data import MAX_CELLS, MAX_K, Rolls
from jaxmix.dice.em import Plain, responsibilities
from jaxmix.dice.flattening import flattened
from jaxmix.dice.frequencies import face_totals, smoothed
from jaxmix.dice.leave_one_out import LeaveOneOut
from jaxmix.dice.lines import global_line
from jaxmix.dice.mixture import Mixture
from jaxmix.dice.reduction import reduce_to_coins
from jaxmix.dice.refinement import Refined, refine, refine_best
from jaxmix.dice.spectrum import Spectrum, spectrum
from jaxmix.dice.starts import at_random, from_clusters, from_mixture, numbered_start
from jaxmix.dice.stopping import or_defaults
from jaxmix.dice.triples import independent_dice
from jaxmix.dice.widening import widened
from jaxmix.numerics.devices import in_turn

# Each method's tolerance and most steps.
_DEFAULTS = {"regularized": (0.03, 500), "mle": (1e-4, 10_000), "moments": (1e-6, 200)}
_MOST_STARTS = 3
_MLE_STARTS = 12
_MLE_TRIAL = 0.02, 40  # the tolerance and most steps for each of them
_INDEPENDENT = 0.75  # the share of the k-1 directions that must be more than noise
_CLIQUE = 0.1  # of an equal share of the units
_MOST_ON_A_LINE = 8  # dice that `"moments"` tells apart through coins
_LENIENCE = 0.7  # at full strength, shrinkage pulls unequal weights together by more than noise
_LEAST_STRENGTH = 0.5


def _refuse(data: Rolls, k: Any, **_: Any) -> None:
    if check_size("k", k, most=MAX_K) > data.max_k:
        hint = " From two rolls, fit_segment gives the line that the dice lie on."
        raise ValueError(
            f"k={k} is more than the {data.max_k} dice that can be identified from "
            f"{int(data.n_real):,} faces when no unit has more than {data.aperture:.0f} rolls."
            f"{hint if data.aperture == 2 else ''}"
        )


@widened
@entry(arrays=STOPPING, faults=stopping_faults, refuse=_refuse)
def fit(
    data: Rolls,
    k: int,
    method: str = "regularized",
    *,
    init: Mixture | None = None,
    tolerance: Any = None,
    max_steps: Any = None,
) -> Fit[Mixture]:
    """Fit a mixture of k dice.

    Args:
        data: from `rolls`, `from_counts` or `from_pairs`.
        k: the number of dice, up to 100. More than one needs some unit with three rolls.
        method: `"regularized"` shrinks rare faces towards their overall frequency, and scores each
            unit without its own rolls. `"mle"` maximises the likelihood. `"moments"` matches pairs
            and triples of rolls. All but `"mle"` give one die unless held-out units show more.
        init: a mixture to refine, in place of the spectral starts.
        tolerance: stop when a step moves the estimates by less than this many standard errors
            (0.03, or 1e-4 for `"mle"`). For `"moments"`, the relative residual (1e-6).
        max_steps: the most steps of that iteration.
    """
    check_choice("method", method, _DEFAULTS)
    k = check_size("k", k, most=MAX_K)
    for name, size in [("units", data.n_rows), ("faces", data.n_faces)]:
        if size > bucket(MAX_CELLS // k):  # padding alone never passes the limit
            check_size(f"k times the {name}", k * size, most=MAX_CELLS)
    stopping = or_defaults(_DEFAULTS[method], tolerance, max_steps)
    if init is not None and method == "moments":
        raise ValueError('init has no use with method="moments"')
    if init is not None and (not isinstance(init, Mixture) or init.k != k):
        raise ValueError(f"init must be a dice.Mixture of {k} components")
    # One data set fills a core, and in turn none waits for the slowest.
    return in_turn(functools.partial(_fit, k=k, method=method))(data, init, stopping)


Estimate = tuple[Mixture, Array, dict[str, Array]]


def _fit(data: Rolls, init: Mixture | None, stopping: Any, *, k: int, method: str) -> Fit[Mixture]:
    diagnostics: dict[str, Array]
    if k == 1:
        mixture, converged, diagnostics = _one_die(data, method), jnp.bool(True), {}
    elif method == "moments":
        mixture, converged, diagnostics = _by_moments(data, k, *stopping)
    else:
        refiner = _regularized if method == "regularized" else _maximum_likelihood
        mixture, converged, diagnostics = refiner(data, k, init, *stopping)
    mixture = mixture.in_order()
    status = fit_status(mixture.weights, converged)
    result = Fit(mixture, mixture.log_likelihood(data), status, diagnostics)
    return fail(result, k > data.max_k, Status.NOT_IDENTIFIED)


def _one_die(data: Rolls, method: str) -> Mixture:
    totals = face_totals(data)
    die = smoothed(totals, data.n_real) if method == "regularized" else totals / totals.sum()
    return Mixture.unchecked(weights=jnp.ones(1), probabilities=die[None])


def _by_moments(data: Rolls, k: int, *stopping: Any) -> Estimate:
    found = spectrum(data, k - 1, *stopping)
    mixture = independent_dice(data, found, found.rank)
    if 2 < k <= min((data.longest + 1) // 2, _MOST_ON_A_LINE):
        collinear = (found.rank == 1) & (data.aperture >= 2 * k - 1)

        def on_a_line() -> Mixture:
            learn = functools.partial(coins.fit, k=k, method="moments")
            segment = reduce_to_coins(data, found, global_line(found), learn, k).mixture
            return Mixture.unchecked(weights=segment.weights, probabilities=segment.probabilities)

        mixture = jax.lax.cond(collinear, on_a_line, lambda: mixture)
    return mixture, found.converged | (found.rank == 0), _spectral_diagnostics(found)


def _regularized(data: Rolls, k: int, init: Mixture | None, *stopping: Any) -> Estimate:
    found = spectrum(data, k - 1)
    # Under the prior, the correlation between two rolls of a unit is 1 / (A + 1) in each direction.
    matched = 1 / jnp.maximum(found.signal.mean(), 1e-9) - 1
    strength = jnp.maximum(_LENIENCE * matched, _LEAST_STRENGTH)

    def in_doubt(done: Array, best: Refined) -> Array:
        """Third moments can fail where dice are dependent, and can seize on a small clique."""
        dependent = found.rank < _INDEPENDENT * (k - 1)
        clique: Array = best.tallies.units.min() < _CLIQUE * data.m / k
        return (done < _MOST_STARTS) & ((done > 1) | dependent | clique)

    def several() -> tuple[Mixture, Array, Array]:
        steps = LeaveOneOut.of(data, strength)
        if init is None:
            others = [from_clusters if k > 2 else at_random]
            start = functools.partial(numbered_start, data, found, others)
            refined = refine_best(steps, k, start, in_doubt, *stopping)
        else:
            refined = refine(steps, from_mixture(data, found, init, doubt=1e-9), *stopping)
        mixture = _without_empty(steps.mixture(refined.tallies), least=0.5 / data.m)
        mixture = flattened(mixture, data, found) if k > 2 else mixture
        return mixture, refined.converged, refined.steps

    def one() -> tuple[Mixture, Array, Array]:
        copies = _one_die(data, "regularized").take(jnp.zeros(k, int))
        return copies.replace(weights=jnp.eye(k)[0]), jnp.bool(True), jnp.zeros((), int)

    mixture, converged, steps = jax.lax.cond(found.rank > 0, several, one)
    diagnostics = {"steps": steps, "strength": strength, **_spectral_diagnostics(found)}
    return mixture, converged, diagnostics


def _maximum_likelihood(data: Rolls, k: int, init: Mixture | None, *stopping: Any) -> Estimate:
    steps, found = Plain(data), spectrum(data, k - 1)
    if init is None:
        start = functools.partial(numbered_start, data, found, [from_clusters, at_random])
        best = refine_best(steps, k, start, lambda done, _: done < _MLE_STARTS, *_MLE_TRIAL)
        types = responsibilities(data, steps.mixture(best.tallies))[0]
    else:
        types = from_mixture(data, found, init, doubt=1e-9)
    refined = refine(steps, types, *stopping)
    mixture = _without_empty(steps.mixture(refined.tallies), least=1e-12)
    return mixture, refined.converged, {"steps": refined.steps}


def _without_empty(mixture: Mixture, least: Any) -> Mixture:
    weights = jnp.where(mixture.weights < jnp.minimum(least, 0.5 / mixture.k), 0.0, mixture.weights)
    return mixture.replace(weights=weights / weights.sum())


def _spectral_diagnostics(found: Spectrum) -> dict[str, Array]:
    return {"rank": found.rank, "signal": found.signal, "evidence": found.evidence}
