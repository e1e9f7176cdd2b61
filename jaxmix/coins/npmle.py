"""The nonparametric maximum-likelihood estimate (Kiefer and Wolfowitz, 1956), for one data set."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix.coins.cells import Cells
from jaxmix.coins.grid import Axis, log_kernel, mean_log_likelihood, quantiles, scaled_kernel
from jaxmix.numerics.elementary import log
from jaxmix.numerics.interior_point import Local, keeps_positive, minimize_on_simplex

_MAX_ROUNDS = 8


class Nonparametric(NamedTuple):
    weights: Array
    biases: Array
    value: Array
    """The mean log chance of a coin, without binomial coefficients."""
    gap: Array
    """Nats by which some other distribution might be likelier."""
    steps: Array


def _expand(weights: Array, kernel: Array, shares: Array) -> Local:
    """-Σ f log p to second order."""
    chances = kernel @ weights
    root = kernel * (jnp.sqrt(shares) / chances)[:, None]
    return Local(-(shares / chances) @ kernel, root, keeps_positive(kernel, chances))


def _solve(
    places: Array, axis: Axis, cells: Cells, m: Array, tolerance: Array, max_steps: Array
) -> tuple[Nonparametric, Array]:
    """The best weights on one grid, and the nats that each of its intervals hides."""
    halfway = (places[1:] + places[:-1]) / 2
    biases, between = jnp.split(axis.biases(jnp.concatenate([places, halfway])), [len(places)])
    kernel, peaks = scaled_kernel(biases, cells)
    expand = functools.partial(_expand, kernel=kernel, shares=cells.shares)
    optimum = minimize_on_simplex(
        expand, len(places), jnp.minimum(0.1 * tolerance / m, 1e-8), max_steps
    )

    # m max D bounds the gap on the grid (Lindsay, 1983). Between grid points D rises about as a
    # parabola does, and moving the weight nearby to its crest would gain that much on each coin.
    chances = kernel @ optimum.weights
    ratios = cells.shares / chances
    on_grid = ratios @ kernel - 1
    middle = ratios @ jnp.exp(jnp.minimum(log_kernel(between, cells) - peaks[:, None], 300.0)) - 1
    slope, bend = (on_grid[1:] - on_grid[:-1]) / 2, 2 * middle - on_grid[1:] - on_grid[:-1]
    crests = jnp.where(bend > jnp.abs(slope), middle + slope**2 / (2 * bend), middle).clip(0)
    gains = jnp.log1p(crests) * (m * (optimum.weights[1:] + optimum.weights[:-1]) + 1)

    value = cells.shares @ (log(chances) + peaks)
    fit = Nonparametric(
        optimum.weights, biases, value, m * optimum.gap + gains.sum(), optimum.steps
    )
    return fit, gains


def _zoom(places: Array, weights: Array, gains: Array) -> Array:
    """Move points to where weight lies, and above all to where the spacing costs likelihood."""

    def attention(need: Array) -> Array:
        padded = jnp.pad(jnp.cbrt(need), 1)  # the best share of points, for a loss ∝ spacing²
        spread = padded[1:-1] + 0.15 * (padded[2:] + padded[:-2])
        return spread / (spread.sum() + 1e-300)

    mass = (
        0.2 * jnp.diff(places)
        + 0.4 * attention(weights[1:] + weights[:-1])
        + 0.4 * attention(gains)
    )
    return quantiles(places, mass, jnp.linspace(0, 1, len(places)))


def _sharpen(fit: Nonparametric, cells: Cells, m: Array, tolerance: Array) -> Nonparametric:
    """Gather each hill of weights into the one atom that it stands for, if that loses nothing."""
    rising = jnp.diff(fit.weights, prepend=jnp.inf) > 0
    hill = jnp.cumsum(rising & ~jnp.roll(rising, 1))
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
    sharp = Nonparametric(weights, biases, value, (fit.gap - gain).clip(0), fit.steps)
    return _choose(gain > jnp.minimum(fit.gap - tolerance, 0) / 2, sharp, fit)


def _choose(first: Array, a: Nonparametric, b: Nonparametric) -> Nonparametric:
    return Nonparametric(*(jnp.where(first, x, y) for x, y in zip(a, b, strict=True)))


def npmle(
    axis: Axis, cells: Cells, m: Array, n_points: int, tolerance: Array, max_steps: Array
) -> Nonparametric:
    """Solve on a grid, and zoom in on the atoms until the gap is at most `tolerance` nats."""

    def refine(state: tuple[Array, Array, Nonparametric]) -> tuple[Array, Array, Nonparametric]:
        rounds, places, best = state
        fit, gains = _solve(places, axis, cells, m, tolerance, max_steps)
        finer = _zoom(places, fit.weights, gains)
        fit = _sharpen(fit, cells, m, tolerance)
        kept = _choose((rounds == 0) | (fit.gap < best.gap), fit, best)
        return rounds + 1, finer, kept._replace(steps=best.steps + fit.steps)

    def unfinished(state: tuple[Array, Array, Nonparametric]) -> Array:
        return (state[0] < _MAX_ROUNDS) & (state[2].gap > tolerance)

    even, none = jnp.linspace(0, 1, n_points), jnp.zeros((), int)
    blank = Nonparametric(even, even, jnp.zeros(()), jnp.array(jnp.inf), none)
    return jax.lax.while_loop(unfinished, refine, (none, even, blank))[2]
