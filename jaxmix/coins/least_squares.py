"""The convex program of Theorem 1.2 of Rabani, Schulman and Swamy, for one data set."""

import jax.numpy as jnp
from jax import Array

from jaxmix.coins.data import Histogram, aperture_runs
from jaxmix.coins.likelihood import log_binomial, log_choose
from jaxmix.numerics.interior_point import Local, Optimum, minimize_on_simplex

_TOLERANCE = 1e-13


def least_squares(biases: Array, table: Histogram, max_steps: Array) -> Optimum:
    """Minimise ‖ϑA - f̃‖ over weights ϑ on `biases`, for a table that lists every outcome.

    As in the paper, A holds θ^h (1-θ)^(n-h), and f̃ the observed shares over their binomial
    coefficients. With unequal apertures, each one's squares count by its share of the coins.
    """
    coins = aperture_runs(table.tosses, table.counts)[1]
    weight = jnp.sqrt(coins / table.m)
    per_order = jnp.exp(-log_choose(table.heads, table.tosses)) * weight
    design = jnp.exp(log_binomial(table.heads, table.tosses, biases)) * per_order[:, None]
    target = table.counts / jnp.where(coins > 0, coins, 1.0) * per_order

    def expand(weights: Array) -> Local:
        return Local((design @ weights - target) @ design, design, lambda _: jnp.ones(()))

    return minimize_on_simplex(expand, len(biases), _TOLERANCE, max_steps)
