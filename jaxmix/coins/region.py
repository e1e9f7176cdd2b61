"""Extremes over the mixtures on a grid that pass Pearson's test (Lord and Cressie, 1975)."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix.coins.pearson import statistic
from jaxmix.numerics.interior_point import Objective, Optimum, minimize_on_simplex

_MAX_STEPS = 100
_MAX_TRIALS = 30


class Region(NamedTuple):
    """The weights w with X²(observed, expected @ w) ≤ limit. `centre` is one of them."""

    observed: Array
    expected: Array
    limit: Array
    centre: Array

    def misfit(self, weights: Array) -> Array:
        return statistic(self.observed, self.expected @ weights)


def penalized(
    observed: Array, expected: Array, cost: Array, price: Array, tolerance: Array | float
) -> Optimum:
    """Minimise cost @ w + price × X²."""

    def derivatives(counts: Array) -> tuple[Array, Array]:
        pull = price * (observed / (counts + 1e-200)) ** 2
        return -pull, 2 * pull / (counts + 1e-200)

    objective = Objective(expected, derivatives, observed > 0, cost)
    return minimize_on_simplex(objective, jnp.full(len(cost), 1 / len(cost)), tolerance, _MAX_STEPS)


class _Bracket(NamedTuple):
    trials: Array
    price: Array
    bound: Array
    prices: Array
    """The highest price that was too low to pass the test, and the lowest that passed."""
    ends: Array
    """The weights at those two prices."""


def least_mean(cost: Array, region: Region, accuracy: float) -> tuple[Array, Array]:
    """A lower bound on cost @ w over the region, and a w in it that nearly attains the bound.

    Every price on X² gives a valid bound by duality, so stopping early only widens an interval.
    """
    scale = jnp.ptp(cost) + 1e-300
    cost, floor = cost / scale, region.misfit(region.centre)

    def feasible(bracket: _Bracket) -> Array:
        outside, inside = jax.vmap(region.misfit)(bracket.ends)
        share = jnp.where(outside > region.limit, (region.limit - inside) / (outside - inside), 0.0)
        return share * bracket.ends[0] + (1 - share) * bracket.ends[1]  # X² is convex

    def trial(bracket: _Bracket) -> _Bracket:
        found = penalized(region.observed, region.expected, cost, bracket.price, 1e-4 * accuracy)
        misfit = region.misfit(found.weights)
        bound = cost @ found.weights + bracket.price * (misfit - region.limit) - found.gap
        side = (misfit <= region.limit).astype(int)
        prices = bracket.prices.at[side].set(bracket.price)
        # The excess of X² falls as 1 / price² where the problem is quadratic.
        guess = bracket.price * jnp.sqrt(jnp.abs(misfit - floor) / (region.limit - floor)).clip(
            0.03, 30
        )
        bisect = (prices[0] > 0) & (prices[1] < jnp.inf) & (bracket.trials % 3 == 2)
        bisect |= ~((prices[0] < guess) & (guess < prices[1]))
        price = jnp.where(bisect, jnp.sqrt(prices[0] * prices[1]), guess)
        return _Bracket(
            bracket.trials + 1,
            price,
            jnp.fmax(bound, bracket.bound),
            prices,
            bracket.ends.at[side].set(found.weights),
        )

    def loose(bracket: _Bracket) -> Array:
        allowed = accuracy * (cost @ region.centre - bracket.bound + 1e-3)
        return (bracket.trials < _MAX_TRIALS) & (cost @ feasible(bracket) - bracket.bound > allowed)

    price = 0.5 / jnp.sqrt(region.observed.sum() * region.limit)
    start = _Bracket(
        jnp.zeros((), int),
        price,
        cost.min(),
        jnp.array([0, jnp.inf]),
        jnp.stack([region.centre] * 2),
    )
    bracket = jax.lax.while_loop(loose, trial, start)
    return scale * bracket.bound, feasible(bracket)


def least_ratio(values: Array, likelihood: Array, region: Region) -> Array:
    """A lower bound on Σ w likelihood values / Σ w likelihood, by Dinkelbach's iteration.

    For any r the ratio is at least r + min Σ w likelihood (values - r) / min Σ w likelihood.
    """
    solve = functools.partial(least_mean, region=region, accuracy=1e-5)

    def ratio(weights: Array) -> Array:
        return (weights * likelihood) @ values / (weights @ likelihood)

    def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
        count, guess, bound, rarest, _ = state
        first = count == 0  # the first pass finds the least denominator
        least, weights = solve(jnp.where(first, likelihood, likelihood * (values - guess)))
        rarest = jnp.where(first, jnp.maximum(least, 1e-300), rarest)
        bound = jnp.where(first, bound, jnp.maximum(bound, guess + jnp.minimum(least, 0) / rarest))
        better = jnp.minimum(guess, ratio(weights))
        return count + 1, better, bound, rarest, first | (guess - better > 1e-6 * jnp.ptp(values))

    def improving(state: tuple[Array, ...]) -> Array:
        count, guess, bound, _, moved = state
        return (count < _MAX_TRIALS) & moved & (guess - bound > 1e-4 * jnp.ptp(values))

    start: tuple[Array, ...] = (
        jnp.zeros((), int),
        ratio(region.centre),
        values.min(),
        jnp.ones(()),
        jnp.array(True),
    )
    return jax.lax.while_loop(improving, step, start)[2]
