"""The convex program of Theorem 1.2 of Rabani, Schulman and Swamy, for one data set."""

import jax.numpy as jnp
from jax import Array

from jaxmix.coins.data import Histogram
from jaxmix.coins.likelihood import log_choose
from jaxmix.coins.thinning import thinned
from jaxmix.numerics.interior_point import Objective, Optimum, minimize_on_simplex

_OUTCOMES = 64  # with more tosses, most entries of A are below rounding error
_TOLERANCE = 1e-14


def least_squares(biases: Array, data: Histogram, max_steps: Array) -> Optimum:
    """Minimise ‖ϑA - f̃‖ over weights ϑ on `biases`.

    As in the paper, A holds θ^h (1-θ)^(n-h), and f̃ the observed shares over their binomial
    coefficients. With unequal apertures, each table's squares count by its share of the coins.
    """
    tables = thinned(data, _OUTCOMES)
    orders = jnp.exp(log_choose(jnp.minimum(tables.heads, tables.tosses), tables.tosses))
    scale = jnp.sqrt(tables.coins / data.m) / orders
    design = (tables.chances(biases) * scale[..., None]).reshape(-1, len(biases))
    target = (tables.counts / jnp.maximum(tables.coins, 1e-300) * scale).ravel()

    squares = Objective(design, lambda y: (y - target, jnp.ones_like(y)), jnp.array(False))
    even = jnp.full(len(biases), 1 / len(biases))
    return minimize_on_simplex(squares, even, _TOLERANCE, max_steps)
