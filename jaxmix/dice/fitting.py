"""Fit k dice: a spectral start, EM, and a search from there."""

import functools
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmix import coins
from jaxmix._core.entry import entry
from jaxmix._core.faults import STOPPING, Fault, check_choice, check_size, faulty, stopping_faults
from jaxmix._core.results import Fit, Status, fail, fit_status
from jaxmix._core.sizing import bucket
from jaxmix.dice.data import MAX_CELLS, MAX_K, Rolls
from jaxmix.dice.em import Plain
from jaxmix.dice.flattening import flattened
from jaxmix.dice.frequencies import face_totals, rolls_a_face, smoothed
from jaxmix.dice.leave_one_out import LeaveOneOut
from jaxmix.dice.lines import global_line
from jaxmix.dice.mixture import Mixture
from jaxmix.dice.reduction import reduce_to_coins
from jaxmix.dice.refinement import refine
from jaxmix.dice.search import Search, leaves_no_move, most_starts, search
from jaxmix.dice.sets import are_sets
from jaxmix.dice.spectrum import Spectrum, noise_nats, spectrum
from jaxmix.dice.starts import from_mixture
from jaxmix.dice.stopping import or_defaults
from jaxmix.dice.triples import independent_dice
from jaxmix.dice.widening import widened
from jaxmix.numerics.devices import in_turn
from jaxmix.numerics.lanes import select

# Each method's tolerance and most steps.
_DEFAULTS = {"regularized": (0.03, 2000), "mle": (1e-4, 10_000), "moments": (1e-6, 200)}
_MLE_TRIAL = 0.02, 1000  # the same for each of its starts
_MANY_ROLLS = 300  # of one face of one die

# Starts that may be in vain, for each die: about the fewest that met the targets of `bench/worlds`.
_PATIENCE = 4
_MLE_PATIENCE = 3, 20  # where `leaves_no_move`, and elsewhere
_MLE_EFFORT = 6  # times the default's starts

_MOST_ON_A_LINE = 8  # dice that `"moments"` tells apart through coins
_LENIENCE = 0.7  # at full strength, shrinkage pulls unequal weights together by more than noise
_LEAST_STRENGTH = 0.5
_UNITS_FOR_SHARES = 1e4


def _faults(data: Rolls, k: Any, method: str, **options: Any) -> Iterator[Fault]:
    yield from stopping_faults(**options)
    if method == "regularized" or (method == "moments" and k != 1):  # they smooth and test
        yield from data.unit_faults()


def _check_cells(k: int, units: int, faces: int) -> None:
    check_size("k times the units", k * units, least=0, most=MAX_CELLS)
    check_size("k times the faces", k * faces, least=0, most=MAX_CELLS)


def _refuse(data: Rolls, k: Any, **_: Any) -> None:
    k = check_size("k", k, most=MAX_K)
    _check_cells(k, int(np.count_nonzero(data.counts)), int(data.n_real))
    if k > data.max_k:
        hint = " From two rolls, fit_segment gives the line that the dice lie on."
        raise ValueError(
            f"k={k} is more than the {data.max_k} dice that can be identified from "
            f"{int(data.n_real):,} faces when no unit has more than {data.aperture:.0f} rolls."
            f"{hint if data.aperture == 2 else ''}"
        )


@widened
@entry(arrays=STOPPING, faults=_faults, refuse=_refuse)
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
            and triples of rolls. All but `"mle"` give one die unless the data show more, and only
            `"regularized"` allows for sets, in which no face repeats.
        init: a mixture to refine, in place of the spectral starts.
        tolerance: stop when a step moves the estimates by less than this many standard errors
            (1e-4 for `"mle"`; otherwise 0.03, and less past 300 rolls a face). For
            `"moments"`, the relative residual (1e-6).
        max_steps: the most steps of that iteration.
    """
    check_choice("method", method, _DEFAULTS)
    k = check_size("k", k, most=MAX_K)
    if data.unpadded is None:  # `_refuse` has not seen these, and their rows may hold padding
        _check_cells(k, data.n_rows if data.n_rows > bucket(MAX_CELLS // k) else 0, data.n_faces)
    defaults = _DEFAULTS[method]
    if method == "regularized":
        defaults = _scaled(defaults, data, k)
    stopping = or_defaults(defaults, tolerance, max_steps)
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
    if method == "moments" and k > 1:
        status = jnp.where(diagnostics.pop("sets"), jnp.int32(Status.MODEL_REJECTED), status)
    result = Fit(mixture, mixture.log_likelihood(data), status, diagnostics)
    return fail(result, k > data.max_k, Status.NOT_IDENTIFIED)


def _scaled(stopping: tuple[float, int], data: Rolls, k: int) -> Any:
    """N rolls of a face settle directions in which a step of EM is only N^-½ standard errors."""
    return stopping[0] * jnp.maximum(rolls_a_face(data, k) / _MANY_ROLLS, 1.0) ** -0.5, stopping[1]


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
    diagnostics = _spectral_diagnostics(found) | {"sets": are_sets(data, found.pairs)}
    return mixture, found.converged | (found.rank == 0), diagnostics


def _regularized(data: Rolls, k: int, init: Mixture | None, *stopping: Any) -> Estimate:
    found = spectrum(data, k - 1)
    sets = are_sets(data, found.pairs)
    steps = LeaveOneOut.of(data, _strength(data, found, sets), data.may_be_sets and sets)
    most = most_starts(data, k)
    # Pairs of rolls see little of sets, and of what the longest records show.
    beyond_pairs = sets | (steps.long is not None and steps.long.dominate(data))

    def go_on(state: Search) -> Array:
        settled = leaves_no_move(steps.mixture(state.best.tallies), found) & ~beyond_pairs
        patience = _PATIENCE * jnp.where(state.passed | beyond_pairs, k + 1, 1)
        wanted = (state.in_vain < patience) & (state.tried < most)
        return wanted & ~settled & (data.may_be_sets | ~sets)

    margin = jnp.where(found.rank > 0, -jnp.inf, noise_nats(data, found, k - 1))
    ended = search(steps, found, go_on, stopping, init=init, margin=margin)
    mixture = _without_empty(steps.mixture(ended.best.tallies), least=0.5 / data.m)
    mixture = flattened(mixture, data, found) if k > 2 else mixture
    one = _one_die(data, "regularized").take(jnp.zeros(k, int)).replace(weights=jnp.eye(k)[0])
    diagnostics = {"steps": ended.best.steps, "starts": ended.tried, "strength": steps.strength}
    diagnostics |= _spectral_diagnostics(found) | {"sets": sets}
    return select(ended.passed, mixture, one), ended.best.converged | ~ended.passed, diagnostics


def _strength(data: Rolls, found: Spectrum, sets: Array) -> Array:
    """Under the prior, two rolls of a unit have correlation 1 / (A + 1) in each direction."""
    # Below the noise in the pair matrix, the signal is unknown rather than absent.
    noise = jnp.sqrt(jnp.sum(found.pairs.mean > 0) / (data.counts @ data.apertures**2)) / 2
    repeats = sets * found.pairs.mean @ found.pairs.mean  # the part of it that sets leave out
    matched = 1 / jnp.maximum(found.signal.mean() + repeats, noise) - 1
    return jnp.maximum(_LENIENCE * matched, _LEAST_STRENGTH)


def _maximum_likelihood(data: Rolls, k: int, init: Mixture | None, *stopping: Any) -> Estimate:
    # Shares have the same maximum, but the search measures its progress in nats.
    shares = faulty(data.unit_faults()) & (data.m < _UNITS_FOR_SHARES)
    data = data.replace(counts=data.counts * jnp.where(shares, _UNITS_FOR_SHARES / data.m, 1.0))
    steps, found, most = Plain(data), spectrum(data, k - 1), _MLE_EFFORT * most_starts(data, k)

    def go_on(state: Search) -> Array:
        settled = leaves_no_move(steps.mixture(state.best.tallies), found)
        patience = jnp.where(settled, *_MLE_PATIENCE) * k
        return (state.in_vain < patience) & (state.tried < most)

    tried: Any = 1
    if init is None:
        ended = search(steps, found, go_on, _scaled(_MLE_TRIAL, data, k))
        init, tried = steps.mixture(ended.best.tallies), ended.tried
    refined = refine(steps, from_mixture(data, found, init, doubt=1e-9), stopping)
    mixture = _without_empty(steps.mixture(refined.tallies), least=1e-12)
    return mixture, refined.converged, {"steps": refined.steps, "starts": jnp.asarray(tried)}


def _without_empty(mixture: Mixture, least: Any) -> Mixture:
    weights = jnp.where(mixture.weights < jnp.minimum(least, 0.5 / mixture.k), 0.0, mixture.weights)
    return mixture.replace(weights=weights / weights.sum())


def _spectral_diagnostics(found: Spectrum) -> dict[str, Array]:
    return {"rank": found.rank, "signal": found.signal, "evidence": found.evidence}
