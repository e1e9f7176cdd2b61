"""The nonparametric maximum-likelihood estimate (Kiefer and Wolfowitz, 1956), for one data set."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix.coins.cells import Cells
from jaxmix.coins.grid import Axis, log_kernel, mean_log_likelihood, quantiles, scaled_kernel
from jaxmix.numerics.elementary import log
from jaxmix.numerics.gram import FEW_ROWS, UNTHREADED
from jaxmix.numerics.interior_point import Objective, minimize_on_simplex
from jaxmix.numerics.interpolation import interpolate, interval
from jaxmix.numerics.lanes import lengthwise, settle

_MAX_ROUNDS, _SMALL_GRID_ROUNDS = 12, 4
_LOOSE_POINTS = 40
_EM_STEPS = 4  # they factor no matrix, and save about one step that does
_UNRESOLVED = 10  # standard errors between two grid points
_ROUGH = 1.0  # nats; the first grid only has to show where the atoms are


class Nonparametric(NamedTuple):
    weights: Array
    biases: Array
    value: Array
    """The mean log chance of a coin, without binomial coefficients."""
    gap: Array
    """Nats by which some other distribution might be likelier."""
    steps: Array
    slopes: Array
    """D at each bias: the gain per unit of weight moved there."""


class _Round(NamedTuple):
    number: Array
    places: Array
    fit: Nonparametric
    need: Array
    """For each interval of the grid, the likelihood that its width costs, up to a factor."""


def _solve(
    places: Array, start: Array, axis: Axis, cells: Cells, m: Array, aim: Array, max_steps: Array
) -> tuple[Nonparametric, Array]:
    """The best weights on one grid, to within `aim` nats, and each interval's `need`."""
    halfway = (places + jnp.roll(places, -1)) / 2  # one too many, for a length that vectorises
    biases, between = jnp.split(axis.biases(jnp.concatenate([places, halfway])), [len(places)])
    kernel, peaks = scaled_kernel(biases, cells)
    f = cells.shares
    objective = Objective(kernel, lambda p: (-f / p, f / p**2), f > 0)

    def em_step(_: int, weights: Array) -> Array:
        return 0.9999 * weights * ((f / (kernel @ weights)) @ kernel) + 0.0001 / len(weights)

    start = jax.lax.fori_loop(0, _EM_STEPS, em_step, start)
    weights, gap, steps = minimize_on_simplex(objective, start, aim / m, max_steps)

    # m max D bounds the gap on the grid (Lindsay, 1983). Between grid points D rises about as a
    # parabola does, and moving the weight nearby to its crest would gain that much on each coin.
    chances = kernel @ weights
    on_grid = (f / chances) @ kernel - 1
    unseen = jnp.exp(jnp.minimum(log_kernel(between, cells) - peaks[:, None], 300.0))
    middle = ((f / chances) @ lengthwise(unseen))[:-1] - 1
    slope, bend = (on_grid[1:] - on_grid[:-1]) / 2, 2 * middle - on_grid[1:] - on_grid[:-1]
    crests = jnp.where(bend > jnp.abs(slope), middle + slope**2 / (2 * bend), middle)
    nearby = m * (weights[1:] + weights[:-1])
    hidden = log(1 + (crests - gap).clip(0)) * (nearby + 1)
    fit = Nonparametric(
        weights, biases, f @ (log(chances) + peaks), m * gap + hidden.sum(), steps, on_grid
    )
    return fit, nearby * bend.clip(0, 1) + hidden


def _snap(places: Array, rates: Array, errors: Array) -> Array:
    """Move the nearest inner point onto each record that is too long for the grid to resolve."""
    above = interval(rates, places) + 1
    left, right = rates - places[above - 1], places[above] - rates
    nearest = jnp.where(left < right, above - 1, above).clip(1, len(places) - 2)
    moved = jnp.where(left + right > _UNRESOLVED * errors, nearest, len(places))
    return places.at[moved].set(rates, mode="drop")


def _zoom(last: _Round, n_points: int, records: tuple[Array, Array]) -> tuple[Array, Array]:
    """A grid with more points where they are needed, and the last weights spread over it."""
    # For a loss ∝ spacing², the best share of the points is as its cube root.
    padded = jnp.pad(settle(jnp.exp(log(last.need + 1e-300) / 3)), 1)
    attention = padded[1:-1] + 0.15 * (padded[2:] + padded[:-2])
    # From the third grid on, some points stay as they were; an atom may move out of a sharp zoom.
    kept = (last.number > 1) / len(attention)
    mass = 0.2 * jnp.diff(last.places) + kept + 0.8 * attention / attention.sum()
    places = _snap(quantiles(last.places, mass, jnp.linspace(0, 1, n_points)), *records)

    def edges(places: Array) -> Array:
        return jnp.concatenate([jnp.zeros(1), (places[1:] + places[:-1]) / 2, jnp.ones(1)])

    below = jnp.cumulative_sum(last.fit.weights, include_initial=True)
    weights = jnp.diff(interpolate(edges(places), edges(last.places), below))
    return places, 0.999 * weights + 0.001 / n_points


def npmle(
    axis: Axis,
    cells: Cells,
    m: Array,
    n_points: int,
    tolerance: Array,
    max_steps: Array,
    *,
    loose: bool = False,
) -> Nonparametric:
    """Solve on a grid, and zoom in on the atoms until the gap is at most `tolerance` nats.

    Say `loose` if that is likely to be a nat or more, which a smaller grid will usually reach.
    """
    records = axis.records(cells)
    # Few coins leave the hills of weight wide, until the aim is far below the tolerance.
    strictness = jnp.minimum(m / 10_000, 1)

    def refine(last: _Round, n_points: int, max_rounds: int) -> _Round:
        def again(last: _Round) -> _Round:
            aim = strictness * jnp.maximum(0.03 * tolerance, _ROUGH * (last.number == 0))
            places, start = _zoom(last, n_points, records)
            fit, need = _solve(places, start, axis, cells, m, aim, max_steps)
            return _Round(
                last.number + 1, places, fit._replace(steps=last.fit.steps + fit.steps), need
            )

        def unfinished(last: _Round) -> Array:
            rough = (last.number == 1) & (tolerance < _ROUGH)
            return (last.number < max_rounds) & (rough | (last.fit.gap > tolerance))

        return jax.lax.while_loop(unfinished, again, last)

    def even(n: int) -> _Round:
        none, places = jnp.zeros((), int), jnp.linspace(0, 1, n)
        blank = Nonparametric(
            jnp.full(n, 1 / n), places, jnp.zeros(()), jnp.array(jnp.inf), none, places
        )
        return _Round(none, places, blank, jnp.ones(n - 1))

    n_small, most_rows = (_LOOSE_POINTS, FEW_ROWS) if loose else (UNTHREADED, UNTHREADED + 1)
    if len(cells.shares) <= most_rows or n_points <= n_small:
        return refine(even(n_points), n_points, _MAX_ROUNDS).fit

    # With many rows a step costs the square of the grid, and far fewer points often suffice.
    small = refine(even(n_small), n_small, _SMALL_GRID_ROUNDS)
    extra = (0, n_points - n_small)
    places, biases = (
        jnp.pad(x, extra, constant_values=1) for x in (small.places, small.fit.biases)
    )
    fit = small.fit._replace(
        weights=jnp.pad(small.fit.weights, extra),
        biases=biases,
        slopes=jnp.pad(small.fit.slopes, extra, "edge"),
    )
    return refine(
        _Round(small.number, places, fit, jnp.pad(small.need, extra)), n_points, _MAX_ROUNDS
    ).fit


def hills(fit: Nonparametric) -> Array:
    """Number the runs of grid points that each stand for one atom, at a maximum of D."""
    rising = jnp.diff(fit.slopes, prepend=jnp.inf) > 0
    return jnp.cumsum(rising & ~jnp.roll(rising, 1))


def sharpen(fit: Nonparametric, cells: Cells, m: Array, tolerance: Array) -> Nonparametric:
    """Gather each hill of weights into the one atom that it stands for, if that loses nothing."""
    hill = hills(fit)
    weights = jnp.zeros_like(fit.weights).at[hill].add(fit.weights)
    biases = jnp.zeros_like(weights).at[hill].add(fit.weights * fit.biases) / jnp.maximum(
        weights, 1e-300
    )
    summits = jnp.zeros_like(weights).at[hill].max(fit.weights)
    biases = jnp.where(summits[hill[0]] == fit.weights[0], biases.at[hill[0]].set(0), biases)
    biases = jnp.where(summits[hill[-1]] == fit.weights[-1], biases.at[hill[-1]].set(1), biases)
    weights = jnp.where(weights > jnp.minimum(0.1 * tolerance / m, 1e-4), weights, 0.0)
    weights, biases = weights / weights.sum(), biases.clip(0, 1)

    value = mean_log_likelihood(weights, biases, cells)
    gain = m * (value - fit.value)
    sharp = fit._replace(weights=weights, biases=biases, value=value, gap=(fit.gap - gain).clip(0))
    lossless = gain > jnp.minimum(fit.gap - tolerance, 0) / 2
    return Nonparametric(*(jnp.where(lossless, x, y) for x, y in zip(sharp, fit, strict=True)))
